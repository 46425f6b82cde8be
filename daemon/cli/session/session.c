#include "cli/session/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "cli/session/child.h"
#include "cli/session/preamble.h"
#include "cli/session/rubies.h"
#include "cli/session/signals.h"
#include "process/procfs.h"
#include "process/workers.h"

struct session {
    uint32_t rate_hz;
    double max_overhead;
    int64_t slow_ns;
    GArray *pids; // of pid_t
    char **command;
    const struct profile_type *type;
    bool allows_calls;
    struct preamble *preamble;
    struct child *child;
    struct sampler *sampler;
    // Of struct pollfd: the signals first, then a pidfd for each of `pids` that still runs.
    GArray *events;
    bool was_asked_to_stop;
    bool saw_workers_die; // so that no longer ends a wait
    bool must_fail;
};

// A list, too, so that RBLOUPE_PID and `--pid "$(pgrep ruby)"` can name several.
static bool add_pids(GArray *pids, const char *list, GError **error)
{
    g_auto(GStrv) words = parse_list(list, ", \t\n");
    pid_t pid = 0;

    for (char **word = words; *word; word++) {
        if (!parse_pid(*word, &pid, error))
            return false;
        g_array_append_val(pids, pid);
    }
    // An empty list must fail: no pids at all would mean every process.
    return *words || parse_pid(list, &pid, error);
}

static bool parse_rate(const char *text, uint32_t *rate_hz, GError **error)
{
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(text, 10, 1, SAMPLER_MAX_RATE, &number, NULL)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "--rate: '%s' is not a whole number from 1 to %d", text, SAMPLER_MAX_RATE);
        return false;
    }
    *rate_hz = (uint32_t)number;
    return true;
}

static void close_event(void *data)
{
    const struct pollfd *event = data;

    close(event->fd);
}

// A bare number is seconds, as everywhere. But whoever types 500 means milliseconds.
static bool read_slow(const char *text, int64_t *slow_ns, GError **error)
{
    g_autofree char *bare = g_strstrip(g_strdup(text));

    if (!parse_duration(text, slow_ns, error))
        return false;
    if (*slow_ns < 10 * NS_PER_SECOND || !g_ascii_isdigit(bare[strlen(bare) - 1]))
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' needs a unit: %sms or %ss", bare, bare,
                bare);
    return false;
}

struct session *session_new(const struct session_settings *settings, GError **error)
{
    g_autoptr(session_t) session = g_new(struct session, 1);

    *session = (struct session){
        .rate_hz = SAMPLER_DEFAULT_RATE,
        .max_overhead = settings->has_no_budget ? 0 : SAMPLER_DEFAULT_OVERHEAD,
        .pids = g_array_new(FALSE, FALSE, sizeof(pid_t)),
        .command = settings->command,
        .type = settings->type,
        .allows_calls = settings->allows_calls,
        .events = g_array_new(FALSE, FALSE, sizeof(struct pollfd)),
    };
    g_array_set_clear_func(session->events, close_event);
    if (settings->rate && !parse_rate(settings->rate, &session->rate_hz, error))
        return NULL;
    if (settings->max_overhead &&
        !parse_percentage(settings->max_overhead, &session->max_overhead, error)) {
        g_prefix_error(error, "--max-overhead: ");
        return NULL;
    }
    if (settings->slow && !read_slow(settings->slow, &session->slow_ns, error)) {
        g_prefix_error(error, "--slow: ");
        return NULL;
    }
    for (char *const *pids = settings->pids; pids && *pids; pids++) {
        if (!add_pids(session->pids, *pids, error)) {
            g_prefix_error(error, "--pid: ");
            return NULL;
        }
    }
    return g_steal_pointer(&session);
}

static void watch(struct session *session, int fd)
{
    const struct pollfd event = {.fd = fd, .events = POLLIN};

    g_array_append_val(session->events, event);
}

static bool watch_pid(struct session *session, pid_t pid, GError **error)
{
    if (!procfs_check_pid(pid, error))
        return false;

    const int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot watch pid %d: %s", pid,
                    g_strerror(errno));
        return false;
    }
    watch(session, pidfd);
    return true;
}

bool session_start(struct session *session, GError **error)
{
    g_autoptr(GArray) roots = g_array_copy(session->pids);
    const int signal_fd = signals_watch(session->command != NULL, error);

    if (signal_fd < 0)
        return false;
    watch(session, signal_fd);
    for (guint i = 0; i < session->pids->len; i++) {
        if (!watch_pid(session, g_array_index(session->pids, pid_t, i), error))
            return false;
    }
    if (session->command && session->type && session->type->with_extension) {
        session->preamble = preamble_install(error);
        if (!session->preamble)
            return false;
    }
    if (session->command) {
        session->child = child_fork(session->command, error);
        if (!session->child)
            return false;

        const pid_t pid = child_pid(session->child);
        g_array_append_val(roots, pid);
    }

    const struct sampler_options options = {
        .rate_hz = session->rate_hz,
        .roots = (const pid_t *)roots->data,
        .root_count = roots->len,
        .max_overhead = session->max_overhead,
        .slow_ns = session->slow_ns,
        .only_type = session->type,
        .forbids_calls = !session->type && !session->allows_calls,
        .extension_socket = session->preamble ? preamble_socket(session->preamble) : 0,
    };
    session->sampler = sampler_start(&options, error);
    return session->sampler != NULL;
}

bool session_release_command(struct session *session, GError **error)
{
    return !session->child || child_release(session->child, error);
}

void session_stop_sampling(struct session *session)
{
    // Only the sampler can tell, at the end, whether a descendant may still load the preamble.
    if (session->preamble)
        preamble_retire(session->preamble);
    else
        g_clear_pointer(&session->sampler, sampler_stop);
}

void session_free(struct session *session)
{
    if (!session)
        return;
    child_free(session->child);

    const bool is_in_use =
        session->preamble && session->sampler && sampler_scope_is_alive(session->sampler);
    sampler_stop(session->sampler);
    preamble_free(session->preamble, is_in_use);
    g_array_unref(session->events);
    g_array_unref(session->pids);
    g_free(session);
}

struct sampler *session_sampler(const struct session *session)
{
    return session->sampler;
}

static bool check_workers(GError **error)
{
    if (workers_are_alive())
        return true;
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED,
                        "our process rbloupe-worker was killed, so no further Ruby can be found; "
                        "start rbloupe again");
    return false;
}

bool session_check_pids(const struct session *session, GError **error)
{
    return check_workers(error) &&
           (session->pids->len == 0 || rubies_check(session->sampler, session->pids, error));
}

bool session_check_workers(struct session *session, GError **error)
{
    const bool are_alive = check_workers(error);

    session->must_fail |= !are_alive;
    return are_alive;
}

static void handle_signals(struct session *session, int signal_fd)
{
    struct received_signal received;

    while (signals_read(signal_fd, &received)) {
        if (signal_asks_to_stop(received.number))
            session->was_asked_to_stop = true;
        // The terminal signals the whole process group, which the command is in.
        if (session->child && received.is_from_process && received.number != SIGCHLD)
            child_signal(session->child, received.number);
    }
}

void session_wait(struct session *session, int timeout_ms)
{
    GArray *events = session->events;
    g_autofree struct pollfd *polled = g_new(struct pollfd, events->len + 1);
    struct pollfd *workers = &polled[events->len];

    memcpy(polled, events->data, events->len * sizeof(*polled));
    *workers =
        (struct pollfd){.fd = session->saw_workers_die ? -1 : workers_death_fd(), .events = POLLIN};
    if (poll(polled, events->len + 1, timeout_ms) <= 0)
        return;
    session->saw_workers_die |= workers->revents != 0;
    handle_signals(session, g_array_index(events, struct pollfd, 0).fd);
    for (guint i = events->len - 1; i > 0; i--) {
        if (polled[i].revents)
            g_array_remove_index_fast(events, i);
    }
}

bool session_was_asked_to_stop(const struct session *session)
{
    return session->was_asked_to_stop;
}

bool session_has_live_root(const struct session *session)
{
    return session->events->len > 1 || session_command_is_running(session);
}

bool session_has_command(const struct session *session)
{
    return session->command != NULL;
}

bool session_command_is_running(const struct session *session)
{
    return session->child && !child_has_exited(session->child);
}

void session_note_crash(struct session *session)
{
    session->must_fail = true;
}

int session_wait_for_command(struct session *session)
{
    while (session_command_is_running(session))
        session_wait(session, -1);

    const int status = session->child ? child_exit_status(session->child) : EXIT_SUCCESS;
    return status == EXIT_SUCCESS && session->must_fail ? EXIT_FAILURE : status;
}
