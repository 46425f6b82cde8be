#include "cli/vigil.h"

#include "cli/rubies.h"
#include "clock.h"
#include "log.h"

#define SURVEY_INTERVAL_MS 50
// A process that forks and exits, as Process.daemon does, can for a moment be listed beside its
// child or not at all. So an answer counts only once it has held for this long.
#define SETTLE_NS (100 * NS_PER_MS)
// A start script may exit before the Ruby that it sent to the background has begun.
#define FIRST_RUBY_WAIT_NS (2 * NS_PER_SECOND)

struct vigil vigil_begin(struct session *session, bool is_silent)
{
    return (struct vigil){
        .session = session,
        .is_silent = is_silent,
        .saw_ruby = !session_has_command(session), // named processes have been checked
    };
}

// Whether some Ruby can be profiled now.
static bool survey(struct vigil *vigil)
{
    g_auto(rubies_t) rubies = rubies_survey(session_sampler(vigil->session));
    const bool has_ruby = rubies.profiling + rubies.starting > 0;

    vigil->saw_ruby |= has_ruby;
    if (!vigil->refusal)
        vigil->refusal = g_steal_pointer(&rubies.refusal);
    return has_ruby;
}

static bool should_follow_descendants(struct vigil *vigil)
{
    if (!sampler_scope_is_alive(session_sampler(vigil->session)))
        return false;

    const bool has_descendants = survey(vigil);
    const int64_t now_ns = clock_now_ns();
    if (vigil->descendants_changed_ns == 0 || has_descendants != vigil->has_descendants) {
        vigil->has_descendants = has_descendants;
        vigil->descendants_changed_ns = now_ns;
    }
    if (now_ns - vigil->descendants_changed_ns < (vigil->saw_ruby ? SETTLE_NS : FIRST_RUBY_WAIT_NS))
        return true;

    if (has_descendants && !vigil->said_following && !vigil->is_silent)
        log_line("the %s has exited; following its Ruby descendants until they do, or Ctrl-C",
                 session_has_command(vigil->session) ? "command" : "process");
    vigil->said_following = true;
    return has_descendants;
}

// Once samples flow, it sleeps all the time given: a wake-up costs more than a sample.
bool vigil_wait(struct vigil *vigil, bool has_samples, int timeout_ms)
{
    vigil->saw_ruby |= has_samples;
    if (session_was_asked_to_stop(vigil->session))
        return false;
    if (!session_has_live_root(vigil->session)) {
        if (!should_follow_descendants(vigil))
            return false;
        timeout_ms = MIN(timeout_ms, SURVEY_INTERVAL_MS);
    } else if (!has_samples) {
        survey(vigil);
        timeout_ms = MIN(timeout_ms, SURVEY_INTERVAL_MS);
    }
    session_wait(vigil->session, timeout_ms);
    return true;
}

const char *vigil_why_empty(const struct vigil *vigil, const struct profile_type *type)
{
    if (vigil->refusal)
        return vigil->refusal;
    if (vigil->saw_ruby)
        return type->if_empty;
    return "no Ruby process was seen; the command ran none, or only for an instant";
}

void vigil_clear(struct vigil *vigil)
{
    g_clear_pointer(&vigil->refusal, g_free);
}
