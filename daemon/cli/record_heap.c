#include "cli/record_heap.h"

#include "base/clock.h"
#include "cli/session/scope_monitor.h"
#include "collect/capture.h"
#include "collect/heaps.h"

// A command is read this much of the time at most, and never more often than this.
#define READING_PARTS  4
#define LEAST_PAUSE_NS (100 * NS_PER_MS)

// False if there is no more to wait for.
static bool wait_until(struct scope_monitor *monitor, int64_t until_ns)
{
    for (int64_t left_ns; (left_ns = until_ns - clock_now_ns()) > 0;) {
        if (!scope_monitor_wait(monitor, false, (int)MIN(left_ns / NS_PER_MS + 1, G_MAXINT)))
            return false;
    }
    return true;
}

static struct profile *read_some(struct heaps *heaps, GError **error)
{
    g_autoptr(profile_t) profile = heaps_read(heaps, error);

    if (profile && !heaps_had_process(heaps)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_RUBY,
                    "no Ruby process was there for long enough to read its heap");
        return NULL;
    }
    return g_steal_pointer(&profile);
}

// Nothing can be read of a process that has exited, and nothing tells that it is about to.
static struct profile *follow_command(struct heaps *heaps, struct scope_monitor *monitor,
                                      int64_t end_ns, GError **error)
{
    g_autoptr(profile_t) latest = NULL;
    g_autoptr(GError) failure = NULL;
    int64_t pause_ns = LEAST_PAUSE_NS;
    int64_t read_ns = 0;

    for (bool goes_on = true; goes_on;) {
        goes_on = wait_until(monitor, MIN(clock_now_ns() + pause_ns, end_ns));

        const int64_t began_ns = clock_now_ns();
        g_clear_error(&failure);

        struct profile *profile = read_some(heaps, &failure);
        if (profile) {
            profile_free(latest);
            latest = profile;
            read_ns = clock_now_ns();
        }
        pause_ns = MAX(LEAST_PAUSE_NS, (clock_now_ns() - began_ns) * (READING_PARTS - 1));
        goes_on &= began_ns < end_ns;
    }
    if (!latest)
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (failure)
        profile_add_comment(latest, "this is the last reading, of %.1f s before the end",
                            (double)(clock_now_ns() - read_ns) / NS_PER_SECOND);
    return g_steal_pointer(&latest);
}

struct profile *record_heap(struct session *session, const struct recording_options *options,
                            GError **error)
{
    const bool has_duration = options->duration_ns != CAPTURE_UNLIMITED;
    const int64_t end_ns = has_duration ? clock_now_ns() + options->duration_ns : INT64_MAX;
    g_autoptr(heaps_t) heaps = heaps_new(session_sampler(session), &(struct heaps_options){0});
    g_auto(scope_monitor_t) monitor = scope_monitor_begin(session, options->is_silent);

    if (session_has_command(session))
        return session_release_command(session, error)
                   ? follow_command(heaps, &monitor, end_ns, error)
                   : NULL;
    if (has_duration && !heaps_mark(heaps, error))
        return NULL;
    if (has_duration)
        wait_until(&monitor, end_ns);
    return read_some(heaps, error);
}
