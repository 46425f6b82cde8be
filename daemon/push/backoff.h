// When each stream may next be sent, and which goes first. It reads no clock, and takes no lock.
//
// One failure cannot tell a server that is down from one that refuses a single service, so there
// are two lanes. A stream whose last request was answered goes in the first: it gets one try at
// once, which is no more than the server gets on a good day. Once it has failed, it waits for a
// backoff of its own and for one that all such streams share, so that a thousand of them try no
// more often than one. Any success shows that the server is up, and ends the shared wait.
#pragma once

#include "push/client.h"

// First tries slow down once this many services have failed with no success between.
#define PUSH_SERVICES_TO_BLAME_SERVER 3

enum push_lane {
    LANE_FIRST_TRIES,
    LANE_RETRIES,
    LANE_COUNT,
};

// Both start as {0}.
struct stream_backoff {
    unsigned int failures; // in a row
    int64_t ready_ns;
    int64_t tried_ns;
    int64_t succeeded_ns;
};

struct server_backoff {
    int64_t ready_ns[LANE_COUNT];
    unsigned int failed_retries; // since the last success, like the next two
    unsigned int failed_service_count;
    guint failed_services[PUSH_SERVICES_TO_BLAME_SERVER]; // hashes
    int64_t succeeded_ns;
    int64_t paced_until_ns;
};

struct push_attempt {
    const char *service;
    int64_t expanded_size;
    int64_t began_ns;
    int64_t ended_ns;
    struct push_result result;
};

enum push_lane backoff_lane(const struct stream_backoff *stream);
int64_t backoff_ready_ns(const struct server_backoff *server, const struct stream_backoff *stream);
// Of two streams in one lane that are both ready.
bool backoff_goes_before(const struct server_backoff *server, const struct stream_backoff *stream,
                         const struct stream_backoff *other);
void backoff_note(struct server_backoff *server, struct stream_backoff *stream,
                  const struct push_attempt *attempt);
