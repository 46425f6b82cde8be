#include "sampler/probes/alloc_watch.h"

#define MIN_RUN   20
#define USUAL_RUN (CYCLES_RUN_LENGTH / 4)
// One hit is allowed in this time, and so many can be saved up.
#define HIT_INTERVAL_NS (10 * NS_PER_MS)
#define SAVED_HITS      (3 * CYCLES_RUN_LENGTH)
// The longest runs, and those that show no loop, would otherwise show in the target's latency.
#define LONG_RUN_INTERVAL_NS (10 * NS_PER_SECOND)
#define NO_LOOP_REST_NS      (2 * NS_PER_SECOND)
#define FIRST_RUNS           4
#define MIN_WAKE_IN          4
#define MAX_WAKE_IN          32

static void await_sample(const struct alloc_watch *watch, const struct feed *feed, int64_t now_ns)
{
    volatile struct refills *refills = &feed->slot->refills;

    if (!watch->run && !refills->wake_in && watch->paid_ns < now_ns)
        refills->wake_in = (uint32_t)g_random_int_range(MIN_WAKE_IN, MAX_WAKE_IN + 1);
}

static void begin_run(struct alloc_watch *watch, const struct feed *feed, uint32_t pool, pid_t tid)
{
    volatile struct refills *refills = &feed->slot->refills;
    const int64_t now_ns = clock_now_ns();

    watch->hits_left = watch->next_length ? watch->next_length : USUAL_RUN;
    watch->began_ns = now_ns;
    watch->paid_ns = MAX(watch->paid_ns, now_ns - SAVED_HITS * HIT_INTERVAL_NS) +
                     watch->hits_left * HIT_INTERVAL_NS;
    watch->run = g_ptr_array_new_with_free_func((GDestroyNotify)held_free);
    watch->pool = pool;
    refills->watched_word = refills->pools[pool].freelist_word;
    refills->watched_head = refills->watched_object = 0;
    refills->hits_left = watch->hits_left;
    watchpoints_start(feed->watchpoints, tid, refills->watched_word, &refills->hits_left);
}

// Two laps are enough to tell that a known cycle goes on.
static void plan_next_run(struct alloc_watch *watch, struct run_verdict verdict)
{
    watch->next_length =
        verdict.period ? CLAMP(2 * verdict.period + 6, MIN_RUN, CYCLES_RUN_LENGTH) : 0;
    if (!verdict.is_loop && !verdict.period) {
        watch->paid_ns += NO_LOOP_REST_NS;
    } else if (watch->began_ns >= watch->long_run_due_ns) {
        watch->next_length = CYCLES_RUN_LENGTH;
        watch->long_run_due_ns = watch->began_ns + LONG_RUN_INTERVAL_NS;
    }
}

static void end_run(struct alloc_watch *watch)
{
    if (watch->run->len > 0)
        plan_next_run(watch,
                      cycles_add_run(&watch->cycles, watch->run, watch->pool, watch->began_ns));
    g_clear_pointer(&watch->run, g_ptr_array_unref);
    g_clear_pointer(&watch->waiting, held_free);
    g_clear_pointer(&watch->survivor, survivor_unref);
}

void alloc_watch_note_sample(struct alloc_watch *watch, const struct feed *feed,
                             const struct raw_event *event, const struct held *held)
{
    const uint32_t key = cycles_key(held, event->pool);
    bool is_repeated = false;

    for (size_t i = 0; i < ALLOC_WATCH_LATEST; i++)
        is_repeated |= watch->latest[i] == key;
    watch->latest[watch->sample_count++ % ALLOC_WATCH_LATEST] = key;
    if (is_repeated && event->flags & EVENT_IS_AWAITED && !watch->run &&
        feed->slot->refills.pools[event->pool].freelist_word)
        begin_run(watch, feed, event->pool, (pid_t)held->tid);
}

void alloc_watch_take(struct alloc_watch *watch, const struct feed *feed,
                      struct retention *retention, const struct raw_event *event,
                      const struct raw_sample *raw)
{
    if (!watch->run)
        return;
    // Before Linux 6.5, arm64 traps at the same write again and again.
    if (watch->waiting && event->object == watch->fresh && event->fresh != watch->fresh) {
        g_autofree char *name = feed_class_name(feed, event);

        held_set_label(watch->waiting, "class", name);
        if (retention && watch->survivor)
            retention_add_witness(retention, watch->waiting, watch->pool, watch->survivor,
                                  (int64_t)raw->time_ns);
        g_ptr_array_add(watch->run, g_steal_pointer(&watch->waiting));
    }
    g_clear_pointer(&watch->waiting, held_free);
    watch->waiting = event->fresh ? feed_hold(feed, raw) : NULL;
    watch->fresh = event->fresh;
    g_clear_pointer(&watch->survivor, survivor_unref);
    if (retention && watch->waiting)
        watch->survivor = retention_follow(retention, watch->waiting, event);
    if (--watch->hits_left > 0)
        return;
    end_run(watch);
    // At first there is no time to lose. Later, the polls set the pace.
    if (watch->cycles.run_count < FIRST_RUNS)
        await_sample(watch, feed, (int64_t)raw->time_ns);
}

void alloc_watch_poll(struct alloc_watch *watch, const struct feed *feed,
                      const struct reading *reading)
{
    volatile struct refills *refills = &feed->slot->refills;

    if (watch->run && reading->now_ns >= watch->began_ns + WATCHPOINT_MAX_NS * 5 / 4) {
        refills->hits_left = 0;
        end_run(watch);
    }
    if (reading->counters)
        await_sample(watch, feed, reading->now_ns);
}

void alloc_watch_clear(struct alloc_watch *watch)
{
    if (watch->run)
        end_run(watch);
    cycles_clear(&watch->cycles);
}
