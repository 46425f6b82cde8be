#include "push/failure_log.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"

#define QUIET_NS (600 * NS_PER_SECOND)
// More than a rate limit causes, which the next try gets past.
#define FAILURES_TO_BLAME_STREAM 3

static bool may_speak(int64_t *quiet_until_ns, int64_t now_ns)
{
    if (now_ns < *quiet_until_ns)
        return false;
    *quiet_until_ns = now_ns + QUIET_NS;
    return true;
}

static void note_failure(struct failure_log *log, const struct server_backoff *server,
                         const struct push_stream *stream, const struct push_attempt *attempt)
{
    const char *reason = attempt->result.reason;

    if (!stream->backoff.failures && !log->is_in_outage) {
        log->is_in_outage = true;
        log_line("warning: cannot push: %s; profiles wait, and are sent later", reason);
    }
    if (stream->backoff.failures < FAILURES_TO_BLAME_STREAM ||
        server->succeeded_ns <= stream->backoff.tried_ns)
        return;
    log->is_in_outage = false;
    if (may_speak(&log->streams_quiet_until_ns, attempt->ended_ns))
        log_line("warning: the server takes other profiles, but not %s of '%s': %s%s",
                 profile_types[stream->kind].name, stream->service, reason,
                 strstr(reason, "series") ? "; --push-drop-label makes fewer series" : "");
}

void failure_log_note(struct failure_log *log, const struct server_backoff *server,
                      const struct push_stream *stream, const struct push_attempt *attempt)
{
    const enum delivery delivery = attempt->result.delivery;

    if (delivery == DELIVERY_LATER) {
        note_failure(log, server, stream, attempt);
    } else if (delivery == DELIVERY_REJECTED) {
        if (may_speak(&log->rejections_quiet_until_ns, attempt->ended_ns))
            log_line("warning: a pushed profile was refused, and is dropped: %s",
                     attempt->result.reason);
    } else if (log->is_in_outage && stream->backoff.failures) {
        log->is_in_outage = false;
        log_line("pushing works again");
    }
}
