#include "push/backoff.h"

#include "base/clock.h"
#include "push/server_limits.h"

#define MAX_BACKOFF_NS   (30 * NS_PER_SECOND)
#define MAX_DOUBLINGS    5U
#define FIRST_TRY_GAP_NS NS_PER_SECOND
#define PACED_NS         (600 * NS_PER_SECOND) // after a 429

enum push_lane backoff_lane(const struct stream_backoff *stream)
{
    return stream->failures ? LANE_RETRIES : LANE_FIRST_TRIES;
}

int64_t backoff_ready_ns(const struct server_backoff *server, const struct stream_backoff *stream)
{
    return MAX(server->ready_ns[backoff_lane(stream)], stream->ready_ns);
}

// Streams take turns. But every other retry goes to the one that worked last, or many that are
// always refused would hide the end of an outage.
bool backoff_goes_before(const struct server_backoff *server, const struct stream_backoff *stream,
                         const struct stream_backoff *other)
{
    if (stream->failures && server->failed_retries % 2 &&
        stream->succeeded_ns != other->succeeded_ns)
        return stream->succeeded_ns > other->succeeded_ns;
    return stream->tried_ns < other->tried_ns;
}

// At random within its upper half, so that a fleet does not come back all at once.
static int64_t end_of_wait(const struct push_attempt *attempt, unsigned int failures)
{
    const int64_t most_ns = MIN(NS_PER_SECOND << MIN(failures - 1, MAX_DOUBLINGS), MAX_BACKOFF_NS);
    const int64_t wait_ns = (int64_t)((double)most_ns * g_random_double_range(0.5, 1));

    return attempt->ended_ns + MAX(wait_ns, attempt->result.wait_ns);
}

static void count_failed_service(struct server_backoff *server, const char *service)
{
    const guint hash = g_str_hash(service);

    for (unsigned int i = 0; i < server->failed_service_count; i++) {
        if (server->failed_services[i] == hash)
            return;
    }
    if (server->failed_service_count < PUSH_SERVICES_TO_BLAME_SERVER)
        server->failed_services[server->failed_service_count++] = hash;
}

static void delay(struct server_backoff *server, enum push_lane lane, int64_t until_ns)
{
    server->ready_ns[lane] = MAX(server->ready_ns[lane], until_ns);
}

static void note_failure(struct server_backoff *server, struct stream_backoff *stream,
                         const struct push_attempt *attempt)
{
    if (attempt->result.is_over_limit)
        server->paced_until_ns = attempt->ended_ns + PACED_NS;
    if (stream->failures)
        delay(server, LANE_RETRIES, end_of_wait(attempt, ++server->failed_retries));
    else
        count_failed_service(server, attempt->service);
    if (!stream->failures && server->failed_service_count == PUSH_SERVICES_TO_BLAME_SERVER) {
        for (enum push_lane lane = 0; lane < LANE_COUNT; lane++)
            delay(server, lane, attempt->ended_ns + MAX(FIRST_TRY_GAP_NS, attempt->result.wait_ns));
    }
    stream->ready_ns = end_of_wait(attempt, ++stream->failures);
}

void backoff_note(struct server_backoff *server, struct stream_backoff *stream,
                  const struct push_attempt *attempt)
{
    const int64_t now_ns = attempt->ended_ns;

    stream->tried_ns = attempt->began_ns;
    if (attempt->result.delivery == DELIVERY_LATER) {
        note_failure(server, stream, attempt);
        return;
    }

    // A server that has said 429 may well have the default rate limit, and keeping to that is
    // faster than running into it again.
    const int64_t pause_ns =
        now_ns < server->paced_until_ns
            ? attempt->expanded_size * NS_PER_SECOND / PYROSCOPE_BYTES_PER_SECOND
            : 0;
    *stream = (struct stream_backoff){.tried_ns = attempt->began_ns, .succeeded_ns = now_ns};
    *server = (struct server_backoff){.ready_ns = {now_ns + pause_ns, now_ns + pause_ns},
                                      .succeeded_ns = now_ns,
                                      .paced_until_ns = server->paced_until_ns};
}
