#include "cli/recording.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/session/scope_monitor.h"
#include "collect/capture.h"

#define PROGRESS_INTERVAL_MS 250

static void show_progress(const struct capture *capture, const struct recording_options *options)
{
    const int64_t duration_ns = options->duration_ns;
    const int64_t seconds = capture_elapsed_ns(capture) / NS_PER_SECOND;
    g_autofree char *quantity = capture_quantity(capture);
    g_autofree char *limit = duration_ns == CAPTURE_UNLIMITED
                                 ? g_strdup("")
                                 : g_strdup_printf(" of %g", (double)duration_ns / NS_PER_SECOND);

    log_progress("%" PRId64 "%s s, %s; Ctrl-C stops and saves", seconds, limit,
                 options->type->counts_what_lasts ? "counted at the end" : quantity);
}

// Only a warning so far: the command may yet start a Ruby that gives the type.
static bool warn_of_refusal(const struct capture *capture)
{
    g_autoptr(GError) refusal = NULL;

    if (!capture_check(capture, &refusal))
        log_line("warning: %s", refusal->message);
    return refusal != NULL;
}

static void wait_until_done(struct scope_monitor *monitor, const struct capture *capture,
                            const struct recording_options *options)
{
    const bool shows_progress = !options->is_silent && isatty(STDERR_FILENO);
    bool has_warned = false;

    for (int timeout_ms; (timeout_ms = capture_remaining_ms(capture)) > 0;) {
        const bool has_samples = capture_has_samples(capture);

        if (!has_samples && !has_warned)
            has_warned = warn_of_refusal(capture);
        if (shows_progress) {
            show_progress(capture, options);
            timeout_ms = MIN(timeout_ms, PROGRESS_INTERVAL_MS);
        }
        if (!scope_monitor_wait(monitor, has_samples, timeout_ms))
            break;
    }
    log_progress_clear();
}

// An empty profile of events reads as good news, so it needs a Ruby that could have had some.
static bool explain_emptiness(const struct scope_monitor *monitor, const struct profile_type *type,
                              GError **error)
{
    if (monitor->refusal && !type->is_cpu_time) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, monitor->refusal);
        return false;
    }
    log_line("no samples were taken: %s", scope_monitor_why_empty(monitor, type));
    return true;
}

struct profile *recording_run(struct session *session, const struct recording_options *options,
                              GError **error)
{
    const struct capture_options wanted = {
        .type = options->type,
        .duration_ns = options->duration_ns,
        .keeps_timeline = options->keeps_timeline,
        .wants_native = options->wants_native,
        // A whole run is compared with another, and not by the request.
        .counts_requests =
            !session_has_command(session) || options->duration_ns != CAPTURE_UNLIMITED,
    };
    struct capture *capture = capture_start(session_sampler(session), &wanted);
    g_auto(scope_monitor_t) monitor = scope_monitor_begin(session, options->is_silent);

    if (!capture_check(capture, error) || !session_release_command(session, error)) {
        capture_abandon(capture);
        return NULL;
    }
    wait_until_done(&monitor, capture, options);

    const bool is_whole_run = session_has_command(session) && capture_remaining_ms(capture) > 0 &&
                              !session_was_asked_to_stop(session);
    g_auto(outcome_t) outcome = {0};
    g_autoptr(profile_t) profile = capture_finish(capture, &outcome, error);

    if (outcome.crash)
        session_note_crash(session);
    if (!profile ||
        (profile_row_count(profile) == 0 && !explain_emptiness(&monitor, options->type, error)))
        return NULL;
    profile_add_extent(profile, EXTENT_RUNS, is_whole_run, false);
    if (options->type->caveat_if_attached && !session_has_command(session))
        profile_add_comment(profile, "%s", options->type->caveat_if_attached);
    return g_steal_pointer(&profile);
}
