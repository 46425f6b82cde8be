// Allocations, sampled, with totals from the VM's own counters.
//
// With USDT, a sampled object stands for the hits since the one before, and whatever else the VM
// has counted fired no probe. Without, an object is sampled when its size pool takes a fresh page;
// it stands for that pool's objects, and has a class only by the next hit.
#include "ruby/object.h"
#include "sampler/probes/progress.h"
#include "sampler/probes/recent.h"

#define CLASS_UNSEEN "(unseen)"
#define UNSEEN_RUN   16 // sampling intervals

struct pool {
    uint64_t counted;
    struct recent recent;
};

struct allocations {
    struct pool pools[COUNTER_POOLS];
    uint64_t hits;
    int64_t induced; // by the probes, and yet to be taken off the unseen
    bool was_paused;
    struct {
        struct held *held; // NULL if no object waits for its class
        struct pool *pool;
        uint64_t object;
        int64_t time_ns;
        int64_t count;
    } waiting;
};

static void record(struct pool *pool, const struct feed *feed, struct held *held,
                   const char *class_name, int64_t time_ns, int64_t count)
{
    held_set_label(held, "class", class_name);
    feed_emit(feed, held, time_ns, count, count);
    recent_add(&pool->recent, held, count);
}

static void end_wait(struct allocations *allocations, const struct feed *feed,
                     const struct raw_event *event)
{
    if (!allocations->waiting.held)
        return;
    g_autofree char *name = event->object == allocations->waiting.object
                                ? feed_class_name(feed, event)
                                : g_strdup(CLASS_UNKNOWN);

    record(allocations->waiting.pool, feed, g_steal_pointer(&allocations->waiting.held), name,
           allocations->waiting.time_ns, allocations->waiting.count);
}

// No page has been taken since, so the slot holds the same object or none.
static void end_wait_by_reading(struct allocations *allocations, const struct feed *feed,
                                int64_t now_ns)
{
    struct raw_event event = {.object = allocations->waiting.object, .key = (uint64_t)now_ns};
    struct ruby_object object;

    if (allocations->waiting.held && feed->target &&
        ruby_read(&feed->target->ruby, event.object, &object) && object.words[0]) {
        event.value = object.words[OBJECT_CLASS];
        event.flags = walk_type(&object) == RUBY_T_IMEMO || !event.value ? EVENT_IS_INTERNAL : 0;
    }
    end_wait(allocations, feed, &event);
}

static void begin_wait(struct allocations *allocations, const struct feed *feed,
                       const struct raw_event *event, const struct raw_sample *raw)
{
    for (size_t i = 0; i < COUNTER_POOLS; i++) {
        if (event->value != (uint64_t)RUBY_SMALLEST_SLOT << i)
            continue;
        allocations->waiting.held = feed_hold(feed, raw);
        allocations->waiting.pool = &allocations->pools[i];
        allocations->waiting.object = event->object;
        allocations->waiting.time_ns = (int64_t)raw->time_ns;
        allocations->waiting.count =
            progress_take(&allocations->pools[i].counted, event->counters.allocations[i]);
    }
}

static void take_usdt(struct allocations *allocations, const struct feed *feed,
                      const struct raw_event *event, const struct raw_sample *raw)
{
    static const char *const built_in[] = {
        [SITE_NEW_STRING] = "String", [SITE_NEW_ARRAY] = "Array", [SITE_NEW_HASH] = "Hash"};
    struct pool *pool = &allocations->pools[0];
    const struct sample sample = feed_name(feed, raw);
    g_autofree char *name = event->site == SITE_NEW_OBJECT ? feed_class_name(feed, event)
                                                           : g_strdup(built_in[event->site]);
    const int64_t hits = progress_take(&allocations->hits, event->hits);
    const int64_t objects = progress_take(&pool->counted, event->counters.allocations[0] + 1);
    const int64_t seen = MIN(hits, objects);
    int64_t unseen = objects - seen;

    // Those from just before the gate opened again belong to the pause.
    if (allocations->was_paused &&
        recent_spread(&pool->recent, feed, sample.time_ns, unseen, false))
        unseen = 0;
    allocations->was_paused = false;
    record(pool, feed, held_new(&sample, NULL), name, sample.time_ns, seen);
    // To name an anonymous class for the probe, Ruby makes a string, which it would not otherwise.
    allocations->induced += event->name[0] == '#' ? seen : 0;
    const int64_t induced = MIN(allocations->induced, unseen);
    allocations->induced -= induced;
    if (unseen > induced)
        record(pool, feed, held_new(&sample, NULL), CLASS_UNSEEN, sample.time_ns, unseen - induced);
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    if (event->site == SITE_SLOT_IN_USE) {
        end_wait(state, feed, event);
    } else if (event->site == SITE_REFILLED) {
        end_wait(state, feed, &(struct raw_event){0});
        begin_wait(state, feed, event, raw);
    } else {
        take_usdt(state, feed, event, raw);
    }
}

static void account_for_rest(struct pool *pool, const struct feed *feed,
                             const struct reading *reading, int64_t rest)
{
    // While USDT probes are in, a long silence means objects that fire none.
    const bool is_unseen = feed->source == SOURCE_USDT && !reading->was_paused &&
                           rest > UNSEEN_RUN * (int64_t)feed->gate->interval;

    if (rest == 0 ||
        (!is_unseen && recent_spread(&pool->recent, feed, reading->since_ns, rest, false)))
        return;
    struct held *unobserved = feed_hold_unobserved(feed);
    held_set_label(unobserved, "class", CLASS_UNSEEN);
    feed_emit(feed, unobserved, reading->since_ns, rest, rest);
    held_free(unobserved);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct allocations *allocations = state;

    if (reading->counters && !reading->is_first && !reading->is_edge && !reading->was_paused)
        return;
    end_wait_by_reading(allocations, feed, reading->now_ns);
    if (reading->was_paused || reading->is_first)
        allocations->hits = feed->gate->hits;
    allocations->was_paused |= reading->was_paused;
    for (size_t i = 0; reading->counters && i < COUNTER_POOLS; i++) {
        struct pool *pool = &allocations->pools[i];
        const int64_t rest = progress_take(&pool->counted, reading->counters->allocations[i]);

        pool->recent.is_stale |= reading->was_paused;
        if (!reading->is_first)
            account_for_rest(pool, feed, reading, rest);
    }
}

static void clear(void *state)
{
    struct allocations *allocations = state;

    held_free(allocations->waiting.held);
    for (size_t i = 0; i < COUNTER_POOLS; i++)
        recent_clear(&allocations->pools[i].recent);
}

const struct tracker_class allocation_tracker = {sizeof(struct allocations), take, poll, clear};
