#include "sampler/requests/counting.h"

#include <errno.h>
#include <linux/perf_event.h>

#include "base/log.h"
#include "kernel/thread_events.h"

#define TIMER_LIFE_NS    (600 * NS_PER_SECOND) // after the last request that needed it
#define RETRY_NS         (10 * NS_PER_SECOND)
#define SPOILED_NS       (2 * NS_PER_SECOND)
#define OBSTACLE_LIFE_NS (60 * NS_PER_SECOND)
#define MAX_ENDPOINTS    1024
// A hypervisor or a long interrupt can take a look from any request. So an endpoint is uncounted
// only if more than this share of its last so many were seen by chance, and more than one.
#define MAX_DOUBTFUL_SHARE 0.1
#define REMEMBERED         64

#define TOO_SHORT "some take under 1.5 ms and do no I/O, so not all of those are seen"
#define NO_TIMER  "some do no I/O, and rbloupe cannot give its threads a timer"

struct doubts {
    double seen;
    double doubtful;
};

void counting_init(struct counting *counting, int64_t tick_ns, int64_t period_ns)
{
    *counting = (struct counting){
        .tick_ns = tick_ns,
        .period_ns = period_ns,
        .doubts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
}

void counting_clear(struct counting *counting)
{
    thread_events_unref(counting->timer);
    g_hash_table_unref(counting->doubts);
}

void counting_inherit(struct counting *counting, const struct counting *parent, int64_t fork_ns)
{
    if (!parent->timer_from_ns || parent->timer_from_ns > fork_ns)
        return;
    counting->timer = thread_events_ref(parent->timer);
    counting->timer_from_ns = parent->timer_from_ns;
    counting->timer_needed_ns = parent->timer_needed_ns;
}

static void note_obstacle(struct counting *counting, const char *obstacle)
{
    counting->obstacle = obstacle;
    counting->obstacle_until_ns = clock_now_ns() + OBSTACLE_LIFE_NS;
}

void counting_spoil(struct counting *counting, const char *obstacle)
{
    note_obstacle(counting, obstacle);
    counting->spoiled_until_ns = clock_now_ns() + SPOILED_NS;
}

static bool is_often_doubtful(const struct counting *counting, const char *endpoint,
                              bool is_doubtful)
{
    struct doubts *doubts = g_hash_table_lookup(counting->doubts, endpoint);

    if (!doubts) {
        if (g_hash_table_size(counting->doubts) >= MAX_ENDPOINTS)
            g_hash_table_remove_all(counting->doubts);
        doubts = g_new0(struct doubts, 1);
        g_hash_table_insert(counting->doubts, g_strdup(endpoint), doubts);
    }
    doubts->seen += 1 - doubts->seen / REMEMBERED;
    doubts->doubtful += is_doubtful - doubts->doubtful / REMEMBERED;
    return doubts->doubtful > MAX(1, MAX_DOUBTFUL_SHARE * doubts->seen);
}

// That a timer on its CPU expires within a request. Shorter ones than the fast timer serves are
// not scaled further, since their length is itself a guess.
static double chance_of(const struct counting *counting, int64_t duration_ns)
{
    const double length_ns = (double)MAX(duration_ns, FAST_TIMER_NS);

    return 1 - MAX(1 - length_ns / (double)counting->tick_ns, 0) *
                   MAX(1 - length_ns / (double)counting->period_ns, 0);
}

void counting_judge(struct counting *counting, const struct sighting *sighting,
                    struct request_end *end)
{
    const bool has_timer = counting->timer_from_ns && counting->timer_from_ns <= sighting->start_ns;
    const bool needs_timer = !sighting->is_sure && sighting->seen_ns < counting->tick_ns;

    end->count = 1;
    end->is_uncounted = false;
    if (needs_timer && sighting->sees_calls)
        counting->timer_needed_ns = sighting->start_ns;
    if (has_timer) {
        // Two looks of that timer may be a little closer than its period.
        const bool is_doubtful = !sighting->is_sure && sighting->seen_ns < FAST_TIMER_NS * 3 / 4;

        if (is_often_doubtful(counting, sighting->endpoint, is_doubtful)) {
            note_obstacle(counting, TOO_SHORT);
            end->is_uncounted = true;
        }
    } else if (needs_timer && counting->retry_ns) {
        note_obstacle(counting, NO_TIMER);
        end->is_uncounted = true;
    } else if (needs_timer && !sighting->names_only) {
        // One of the few before calls are watched, or before the timer starts.
        end->count = 1 / chance_of(counting, sighting->duration_ns);
    }
    // The requests of a route that was missed are counted under its app or its server.
    if (end->is_uncounted && sighting->names_only)
        counting->routes_missed_until_ns = sighting->start_ns + OBSTACLE_LIFE_NS;
    end->is_uncounted |=
        sighting->start_ns < counting->spoiled_until_ns ||
        (sighting->lacks_route && sighting->start_ns < counting->routes_missed_until_ns);
}

// The timer runs no program. Its expiry is the look.
void counting_update(struct counting *counting, pid_t pid, int64_t now_ns)
{
    static const struct thread_event timer = {PERF_COUNT_SW_TASK_CLOCK, FAST_TIMER_NS, NULL};

    if (!counting->timer_needed_ns || now_ns - counting->timer_needed_ns > TIMER_LIFE_NS) {
        g_clear_pointer(&counting->timer, thread_events_unref);
        counting->timer_from_ns = counting->retry_ns = 0;
        return;
    }
    if (counting->timer_from_ns || now_ns < counting->retry_ns)
        return;
    if (!counting->timer)
        counting->timer = thread_events_new();
    if (thread_events_cover(counting->timer, pid, &timer, 1)) {
        counting->timer_from_ns = clock_now_ns();
        counting->retry_ns = 0;
        log_debug("process %d: its threads have a timer for requests that make no call", pid);
        return;
    }
    log_debug("process %d: no timer for requests: %s", pid, g_strerror(errno));
    g_clear_pointer(&counting->timer, thread_events_unref);
    counting->retry_ns = now_ns + RETRY_NS;
}

const char *counting_obstacle(const struct counting *counting, int64_t now_ns)
{
    return now_ns < counting->obstacle_until_ns ? counting->obstacle : NULL;
}
