#include "sampler/probes/alloc_watch.h"

#include "ruby/object_cache.h"

#define SHORT_RUN (CYCLES_RUN_LENGTH / 4)
// One hit is allowed in this time, and so many can be saved up.
#define HIT_INTERVAL_NS (30 * NS_PER_MS)
#define SAVED_HITS      (3 * CYCLES_RUN_LENGTH)
#define MIN_WAKE_IN     4
#define MAX_WAKE_IN     32

static bool find_freelists(const struct feed *feed)
{
    volatile struct pool_refill *pools = feed->slot->refills.pools;
    uint64_t words[COUNTER_POOLS];

    if (!pools[0].freelist_word && object_cache_find(&feed->target->ruby, words)) {
        for (size_t i = 0; i < COUNTER_POOLS; i++)
            pools[i].freelist_word = words[i];
    }
    return pools[0].freelist_word;
}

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

    watch->hits_left = watch->is_next_long ? CYCLES_RUN_LENGTH : SHORT_RUN;
    watch->paid_ns = MAX(watch->paid_ns, now_ns - SAVED_HITS * HIT_INTERVAL_NS) +
                     watch->hits_left * HIT_INTERVAL_NS;
    watch->run = g_ptr_array_new_with_free_func((GDestroyNotify)held_free);
    watch->pool = pool;
    watch->ends_ns = now_ns + WATCHPOINT_MAX_NS * 5 / 4;
    refills->watched_word = refills->pools[pool].freelist_word;
    refills->watched_head = refills->watched_object = 0;
    refills->hits_left = watch->hits_left;
    watchpoints_start(feed->watchpoints, tid, refills->watched_word, &refills->hits_left);
}

static void end_run(struct alloc_watch *watch)
{
    const bool is_loop =
        watch->run->len > 0 && cycles_add_run(&watch->cycles, watch->run, watch->pool);

    watch->is_next_long = is_loop && watch->cycles.run_count % 4 == 1;
    g_clear_pointer(&watch->run, g_ptr_array_unref);
    g_clear_pointer(&watch->waiting, held_free);
}

void alloc_watch_note_sample(struct alloc_watch *watch, const struct feed *feed,
                             const struct raw_event *event, const struct held *held)
{
    const uint64_t key = cycles_key(held, event->pool);
    bool is_repeated = false;

    for (size_t i = 0; i < ALLOC_WATCH_LATEST; i++)
        is_repeated |= watch->latest[i] == key;
    watch->latest[watch->sample_count++ % ALLOC_WATCH_LATEST] = key;
    if (is_repeated && event->flags & EVENT_IS_AWAITED && !watch->run && find_freelists(feed) &&
        feed->slot->refills.pools[event->pool].freelist_word)
        begin_run(watch, feed, event->pool, (pid_t)held->tid);
}

void alloc_watch_take(struct alloc_watch *watch, const struct feed *feed,
                      const struct raw_event *event, const struct raw_sample *raw)
{
    if (!watch->run)
        return;
    // Before Linux 6.5, arm64 traps at the same write again and again.
    if (watch->waiting && event->object == watch->fresh && event->fresh != watch->fresh) {
        g_autofree char *name = feed_class_name(feed, event);

        held_set_label(watch->waiting, "class", name);
        g_ptr_array_add(watch->run, g_steal_pointer(&watch->waiting));
    }
    held_free(watch->waiting);
    watch->waiting = event->fresh ? feed_hold(feed, raw) : NULL;
    watch->fresh = event->fresh;
    if (--watch->hits_left > 0)
        return;
    end_run(watch);
    await_sample(watch, feed, (int64_t)raw->time_ns);
}

void alloc_watch_poll(struct alloc_watch *watch, const struct feed *feed,
                      const struct reading *reading)
{
    volatile struct refills *refills = &feed->slot->refills;

    if (watch->run && reading->now_ns >= watch->ends_ns) {
        refills->hits_left = 0;
        end_run(watch);
    }
    if (!reading->counters)
        return;
    if (refills->has_one_counter)
        find_freelists(feed);
    await_sample(watch, feed, reading->now_ns);
}

void alloc_watch_clear(struct alloc_watch *watch)
{
    if (watch->run)
        end_run(watch);
    cycles_clear(&watch->cycles);
}
