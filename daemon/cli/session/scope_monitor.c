#include "cli/session/scope_monitor.h"

#include "base/clock.h"
#include "base/log.h"
#include "cli/session/rubies.h"

#define SURVEY_INTERVAL_MS 50
// A process that forks and exits, as Process.daemon does, can for a moment be listed beside its
// child or not at all. So an answer counts only once it has held for this long.
#define SETTLE_NS (100 * NS_PER_MS)
// A start script may exit before the Ruby that it sent to the background has begun.
#define FIRST_RUBY_WAIT_NS (2 * NS_PER_SECOND)

struct scope_monitor scope_monitor_begin(struct session *session, bool is_silent)
{
    return (struct scope_monitor){
        .session = session,
        .is_silent = is_silent,
        .saw_ruby = !session_has_command(session), // named processes have been checked
    };
}

// Whether some Ruby can be profiled now.
static bool survey(struct scope_monitor *monitor)
{
    g_auto(rubies_t) rubies = rubies_survey(session_sampler(monitor->session));
    const bool has_ruby = rubies.profiling + rubies.starting > 0;

    monitor->saw_ruby |= has_ruby;
    if (!monitor->refusal)
        monitor->refusal = g_steal_pointer(&rubies.refusal);
    return has_ruby;
}

static bool should_follow_descendants(struct scope_monitor *monitor)
{
    if (!sampler_scope_is_alive(session_sampler(monitor->session)))
        return false;

    const bool has_descendants = survey(monitor);
    const int64_t now_ns = clock_now_ns();
    if (monitor->descendants_changed_ns == 0 || has_descendants != monitor->has_descendants) {
        monitor->has_descendants = has_descendants;
        monitor->descendants_changed_ns = now_ns;
    }
    if (now_ns - monitor->descendants_changed_ns <
        (monitor->saw_ruby ? SETTLE_NS : FIRST_RUBY_WAIT_NS))
        return true;

    if (has_descendants && !monitor->said_following && !monitor->is_silent)
        log_line("the %s has exited; following its Ruby descendants until they do, or Ctrl-C",
                 session_has_command(monitor->session) ? "command" : "process");
    monitor->said_following = true;
    return has_descendants;
}

// What has been collected is still good, so the cause is told here and the caller goes on to that.
static bool has_workers(struct scope_monitor *monitor)
{
    g_autoptr(GError) error = NULL;

    monitor->has_lost_workers = !session_check_workers(monitor->session, &error);
    if (error)
        log_line("%s", error->message);
    return !error;
}

// Once samples flow, it sleeps all the time given: a wake-up costs more than a sample.
bool scope_monitor_wait(struct scope_monitor *monitor, bool has_samples, int timeout_ms)
{
    monitor->saw_ruby |= has_samples;
    if (session_was_asked_to_stop(monitor->session))
        return false;
    if (!session_has_live_root(monitor->session)) {
        if (!should_follow_descendants(monitor))
            return false;
        timeout_ms = MIN(timeout_ms, SURVEY_INTERVAL_MS);
    } else if (!has_samples) {
        survey(monitor);
        timeout_ms = MIN(timeout_ms, SURVEY_INTERVAL_MS);
    }
    session_wait(monitor->session, timeout_ms);
    return has_workers(monitor);
}

const char *scope_monitor_why_empty(const struct scope_monitor *monitor,
                                    const struct profile_type *type)
{
    if (monitor->has_lost_workers)
        return "it was cut short";
    if (monitor->refusal)
        return monitor->refusal;
    if (monitor->saw_ruby)
        return type->if_empty;
    return "no Ruby process was seen; the command ran none, or only for an instant";
}

void scope_monitor_clear(struct scope_monitor *monitor)
{
    g_clear_pointer(&monitor->refusal, g_free);
}
