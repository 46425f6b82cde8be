// Exceptions: the kernel counts every raise, and each that it sends stands for those since the
// last.
//
// While the probe is out, their number is estimated from the work that the process does meanwhile.
// Allocations measure that best, since traps slow the process down but make it allocate no more.
#include "base/clock.h"
#include "sampler/probes/progress.h"
#include "sampler/probes/recent.h"

#define STORM_GAP_NS (100 * NS_PER_MS)

// How far the process had come.
struct mark {
    uint64_t hits;
    uint64_t allocations;
    int64_t time_ns;
};

struct exceptions {
    struct recent recent;
    uint64_t counted;
    struct mark first; // of the latest run of hits
    struct mark last;
    struct mark estimated; // up to here
    bool was_paused;
};

static uint64_t sum_allocations(const struct raw_counters *counters)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < COUNTER_POOLS; i++)
        sum += counters->allocations[i];
    return sum;
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    struct exceptions *exceptions = state;
    const struct mark mark = {event->hits, sum_allocations(&event->counters),
                              (int64_t)raw->time_ns};
    const int64_t count = progress_take(&exceptions->counted, event->hits);
    g_autofree char *name = feed_class_name(feed, event);
    struct held *held = feed_hold(feed, raw);

    // The rate is that of the storm, not of the calm before it.
    if (exceptions->was_paused || mark.time_ns - exceptions->last.time_ns > STORM_GAP_NS)
        exceptions->first = mark;
    exceptions->was_paused = false;
    exceptions->estimated = exceptions->last = mark;
    held_set_label(held, "class", name);
    feed_emit(feed, held, mark.time_ns, count, count);
    recent_add(&exceptions->recent, held, count);
}

static int64_t estimate(struct exceptions *exceptions, const struct reading *reading)
{
    const double hits = (double)(exceptions->last.hits - exceptions->first.hits);
    const double allocated = (double)(exceptions->last.allocations - exceptions->first.allocations);
    const double elapsed_ns = (double)(exceptions->last.time_ns - exceptions->first.time_ns);
    const int64_t more =
        progress_take(&exceptions->estimated.allocations, sum_allocations(reading->counters));

    if (hits < 1)
        return 0;
    // One exception that is raised again and again allocates nothing.
    if (allocated < hits / 2)
        return (int64_t)((double)reading->cpu_used_ns * hits / MAX(elapsed_ns, hits));
    return (int64_t)((double)more * hits / allocated);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct exceptions *exceptions = state;
    const uint64_t hits = feed->gate->hits;

    if (reading->is_first) {
        exceptions->counted = hits;
    } else if (reading->was_paused && reading->counters) {
        exceptions->counted = hits;
        exceptions->was_paused = exceptions->recent.is_stale = true;
        recent_spread(&exceptions->recent, feed, reading->since_ns, estimate(exceptions, reading),
                      false);
    } else if (feed->gate->interval > 1 || feed->gate->spent_ns > feed->gate->allowed_ns ||
               !reading->counters) {
        // Unthinned, a hit that is not yet counted is on its way.
        recent_spread(&exceptions->recent, feed, reading->since_ns,
                      progress_take(&exceptions->counted, hits), false);
    }
}

static void clear(void *state)
{
    recent_clear(&((struct exceptions *)state)->recent);
}

const struct tracker_class exception_tracker = {sizeof(struct exceptions), take, poll, clear};
