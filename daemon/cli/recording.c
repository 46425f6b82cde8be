#include "cli/recording.h"

#include <inttypes.h>
#include <unistd.h>

#include "capture.h"
#include "cli/rubies.h"
#include "clock.h"
#include "log.h"

#define SURVEY_INTERVAL_MS   50
#define PROGRESS_INTERVAL_MS 250
// A process that forks and exits, as Process.daemon does, can for a moment be listed beside its
// child or not at all. So an answer counts only once it has held for this long.
#define SETTLE_NS (100 * NS_PER_MS)
// A start script may exit before the Ruby that it sent to the background has begun.
#define FIRST_RUBY_WAIT_NS (2 * NS_PER_SECOND)

struct recording {
    const struct recording_options *options;
    struct session *session;
    struct capture *capture;
    bool shows_progress;
    // What would explain an empty profile.
    bool saw_ruby;
    char *refusal;
    // Once the command and the named processes have gone.
    bool has_descendants;
    int64_t descendants_changed_ns;
    bool said_following;
};

// Whether some Ruby can be profiled now.
static bool survey(struct recording *recording)
{
    g_auto(rubies_t) rubies = rubies_survey(session_sampler(recording->session));
    const bool has_ruby = rubies.profiling + rubies.starting > 0;

    recording->saw_ruby |= has_ruby || capture_sample_count(recording->capture) > 0;
    if (!recording->refusal)
        recording->refusal = g_steal_pointer(&rubies.refusal);
    return has_ruby;
}

static bool should_follow_descendants(struct recording *recording)
{
    if (!sampler_scope_is_alive(session_sampler(recording->session)))
        return false;

    const bool has_descendants = survey(recording);
    const int64_t now_ns = clock_now_ns();
    if (recording->descendants_changed_ns == 0 || has_descendants != recording->has_descendants) {
        recording->has_descendants = has_descendants;
        recording->descendants_changed_ns = now_ns;
    }
    if (now_ns - recording->descendants_changed_ns <
        (recording->saw_ruby ? SETTLE_NS : FIRST_RUBY_WAIT_NS))
        return true;

    if (has_descendants && !recording->said_following && !recording->options->is_silent)
        log_line("the %s has exited; following its Ruby descendants until they do, or Ctrl-C",
                 session_has_command(recording->session) ? "command" : "process");
    recording->said_following = true;
    return has_descendants;
}

static void show_progress(const struct recording *recording)
{
    const int64_t seconds = capture_elapsed_ns(recording->capture) / NS_PER_SECOND;
    const int64_t duration_ns = recording->options->duration_ns;
    g_autofree char *limit = duration_ns == CAPTURE_UNLIMITED
                                 ? g_strdup("")
                                 : g_strdup_printf(" of %g", (double)duration_ns / NS_PER_SECOND);

    log_progress("%" PRId64 "%s s, %" PRId64 " samples; Ctrl-C stops and saves", seconds, limit,
                 capture_sample_count(recording->capture));
}

// Once samples flow, it wakes only for the progress line: a wake-up costs more than a sample.
static void wait_until_done(struct recording *recording)
{
    while (!session_was_asked_to_stop(recording->session)) {
        int timeout_ms = capture_remaining_ms(recording->capture);
        if (timeout_ms == 0)
            return;

        if (!session_has_live_root(recording->session)) {
            if (!should_follow_descendants(recording))
                return;
            timeout_ms = MIN(timeout_ms, SURVEY_INTERVAL_MS);
        } else if (capture_sample_count(recording->capture) == 0) {
            survey(recording);
            timeout_ms = MIN(timeout_ms, SURVEY_INTERVAL_MS);
        }
        if (recording->shows_progress) {
            show_progress(recording);
            timeout_ms = MIN(timeout_ms, PROGRESS_INTERVAL_MS);
        }
        session_wait(recording->session, timeout_ms);
    }
}

static const char *why_empty(const struct recording *recording)
{
    if (recording->refusal)
        return recording->refusal;
    if (recording->saw_ruby)
        return "Ruby was idle, or ran too briefly; only time on a CPU is sampled";
    return "no Ruby process was seen; the command ran none, or only for an instant";
}

struct profile *recording_run(struct session *session, const struct recording_options *options,
                              GError **error)
{
    struct recording recording = {
        .options = options,
        .session = session,
        .capture =
            capture_start(session_sampler(session), options->type, options->duration_ns, NULL),
        .shows_progress = !options->is_silent && isatty(STDERR_FILENO),
        .saw_ruby = !session_has_command(session), // named processes have been checked
    };

    if (!session_release_command(session, error)) {
        profile_free(capture_finish(recording.capture));
        return NULL;
    }
    wait_until_done(&recording);
    log_progress_clear();

    struct profile *profile = capture_finish(recording.capture);
    if (profile_total_count(profile) == 0)
        log_line("no samples were taken: %s", why_empty(&recording));
    g_free(recording.refusal);
    return profile;
}
