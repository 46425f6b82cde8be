// rbloupe top: a live table of the hottest methods.
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/parse.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/session/session.h"
#include "cli/top/screen.h"
#include "cli/top/view.h"
#include "collect/capture.h"

#define KEY_INTERVAL_MS 50
#define PLAIN_ROWS      24

struct top {
    struct session *session;
    struct screen *screen; // NULL in a pipe
    struct top_view view;
    const struct profile_type *type;
    int64_t duration_ns;
    gboolean wants_native;
    bool has_pids;
    bool is_over;
};

static void show(struct top *top)
{
    if (!top->view.windows.length)
        return;
    if (top->screen) {
        g_autofree char *text =
            top_view_render(&top->view, screen_rows(top->screen), screen_columns(top->screen));
        top->is_over |= !screen_show(top->screen, text, TOP_TITLE_ROW);
    } else {
        g_autofree char *table = top_view_render(&top->view, PLAIN_ROWS, 0);
        g_autoptr(GBytes) text =
            g_string_free_to_bytes(g_string_append_c(g_string_new(table), '\n'));
        top->is_over |= !file_write_all(STDOUT_FILENO, text);
    }
}

static void follow_user(struct top *top)
{
    bool has_changed = screen_was_resized(top->screen);

    for (char key; (key = screen_read_key(top->screen));) {
        top->is_over |= key == 'q';
        has_changed |= top_view_press(&top->view, key);
    }
    if (has_changed)
        show(top);
}

static void wait_until(struct top *top, int64_t end_ns)
{
    for (int64_t left_ns; !top->is_over && (left_ns = end_ns - clock_now_ns()) > 0;) {
        const int left_ms = (int)(left_ns / NS_PER_MS) + 1;

        session_wait(top->session, top->screen ? MIN(left_ms, KEY_INTERVAL_MS) : left_ms);
        top->is_over |= session_was_asked_to_stop(top->session) ||
                        !session_check_workers(top->session, NULL) ||
                        (top->has_pids && !session_has_live_root(top->session) &&
                         !sampler_scope_is_alive(session_sampler(top->session)));
        if (top->screen)
            follow_user(top);
    }
}

// Each capture starts before the last one ends, so that probes stay in.
static bool run(struct top *top, GError **error)
{
    struct sampler *sampler = session_sampler(top->session);
    const struct capture_options options = {
        .type = top->type, .duration_ns = CAPTURE_UNLIMITED, .wants_native = top->wants_native};
    struct capture *capture = capture_start(sampler, &options);
    const int64_t start_ns = clock_now_ns();

    while (capture) {
        // By the clock, or a reader that stalled would then get a burst of empty windows.
        const int64_t seconds = (clock_now_ns() - start_ns) / NS_PER_SECOND + 1;
        const int64_t elapsed_ns = MIN(seconds * NS_PER_SECOND, top->duration_ns);

        wait_until(top, start_ns + elapsed_ns);

        const bool is_last = top->is_over || elapsed_ns == top->duration_ns;
        struct capture *next = is_last ? NULL : capture_start(sampler, &options);
        g_auto(outcome_t) outcome = {0};
        struct profile *window = capture_finish(capture, &outcome, error);
        if (!window) {
            if (next)
                capture_abandon(next);
            return false;
        }
        top_view_add(&top->view, window);
        show(top);
        capture = next;
    }
    return session_check_workers(top->session, error);
}

static bool read_settings(const char *type, const char *duration, struct top *top, GError **error)
{
    top->duration_ns = CAPTURE_UNLIMITED;
    if (duration && !parse_duration(duration, &top->duration_ns, error)) {
        g_prefix_error(error, "--duration: ");
        return false;
    }
    top->type = type ? profile_type_find(type, error) : &profile_types[PROFILE_CPU];
    if (top->type && top->type->slows_target) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "top does not take %s; `record` and `trace` do", top->type->name);
        return false;
    }
    if (top->type && top->type->counts_what_lasts) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "top does not take %s, which needs a longer window; `record` does",
                    top->type->name);
        return false;
    }
    if (top->type && top->type->is_reading) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "top does not take %s, which has no samples; `heap` and `record` do",
                    top->type->name);
        return false;
    }
    return top->type && (!top->wants_native || capture_check_native(top->type, error));
}

int top_command(char **arguments, GError **error)
{
    g_auto(GStrv) pids = NULL;
    g_autofree char *rate = NULL;
    g_autofree char *type = NULL;
    g_autofree char *duration = NULL;
    char **command = NULL;
    struct top top = {0};
    const GOptionEntry flags[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &pids,
         "Only this process and its descendants; may be repeated", "PID"},
        {"type", 't', 0, G_OPTION_ARG_FILENAME, &type,
         "One of cpu, wall, gc, alloc, exceptions, require (default cpu)", "TYPE"},
        {"native", 0, 0, G_OPTION_ARG_NONE, &top.wants_native, SESSION_NATIVE_HELP, NULL},
        {"rate", 'r', 0, G_OPTION_ARG_FILENAME, &rate, SESSION_RATE_HELP, "HZ"},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &duration, "Quit after this long", "TIME"},
        {0},
    };
    const struct syntax syntax = {
        .usage = "top [OPTION...]",
        .summary =
            "Shows the hottest methods of the last ten seconds, of every Ruby process in sight or\n"
            "of the given ones. Into a pipe, it prints a plain table each second.",
        .flags = flags,
    };

    if (!options_parse(&syntax, arguments, &command, error))
        return EXIT_SUCCESS;
    if (command) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "top runs no command; give it a --pid");
        return EXIT_USAGE;
    }
    if (!read_settings(type, duration, &top, error))
        return EXIT_USAGE;

    g_autoptr(session_t) session =
        session_new(&(struct session_settings){.pids = pids, .rate = rate}, error);
    if (!session || !session_start(session, error) || !session_check_pids(session, error))
        return EXIT_FAILURE;
    top.session = session;
    top.has_pids = pids != NULL;
    top.screen = screen_open();
    if (top.screen)
        screen_show(top.screen, "Sampling...", TOP_TITLE_ROW);

    const bool has_run = run(&top, error);
    screen_close(top.screen);
    top_view_clear(&top.view);
    return has_run ? EXIT_SUCCESS : EXIT_FAILURE;
}
