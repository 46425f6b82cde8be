// Whether every request of one process is seen, and the timer that makes it so.
//
// A request that does I/O or sleeps is always seen. So is one that lasts longer than the
// gap between two timers' looks. Any other was seen by chance, and others like it were not.
#pragma once

#include "base/clock.h"
#include "profile/request.h"

#define FAST_TIMER_NS (800 * NS_PER_US)

// How one level of a request was seen.
struct sighting {
    const char *endpoint;
    int64_t start_ns;
    int64_t duration_ns;
    int64_t seen_ns;  // from the first look within it to the last
    bool is_sure;     // it made a call or slept
    bool sees_calls;  // any call would have been a look
    bool names_only;  // the request itself is an outer level, which would count in any case
    bool lacks_route; // an inner level that was not seen could have named it otherwise
};

struct counting {
    int64_t tick_ns;   // of the scheduler
    int64_t period_ns; // of the CPUs' timers
    struct thread_events *timer;
    int64_t timer_from_ns; // 0 until it is whole
    int64_t timer_needed_ns;
    int64_t retry_ns;   // 0 unless it could not be started
    GHashTable *doubts; // by endpoint
    const char *obstacle;
    int64_t obstacle_until_ns;
    int64_t spoiled_until_ns;
    int64_t routes_missed_until_ns;
};

void counting_init(struct counting *counting, int64_t tick_ns, int64_t period_ns);
void counting_clear(struct counting *counting);
// For a fork that was made at `fork_ns`.
void counting_inherit(struct counting *counting, const struct counting *parent, int64_t fork_ns);

// Sets `count` and `is_uncounted`.
void counting_judge(struct counting *counting, const struct sighting *sighting,
                    struct request_end *end);
// For a while, none of the process's requests is counted. `obstacle` is static.
void counting_spoil(struct counting *counting, const char *obstacle);
// Starts or ends the fast timer. It can be repeated if it was cut short.
void counting_update(struct counting *counting, pid_t pid, int64_t now_ns);
// Why some requests have lately gone uncounted, or NULL.
const char *counting_obstacle(const struct counting *counting, int64_t now_ns);
