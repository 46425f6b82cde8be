// Exceptions: each is a sample of its own for as long as the budget allows.
//
// While the probe is in, the kernel counts every raise. While it is in only for looks, nothing
// does, so the looks' rate is carried over to the rest. The rate is by objects allocated and not by
// time, since traps slow the process down but make it allocate no more.
#include "bpf/walk/counters.h"
#include "ruby/object_cache.h"
#include "sampler/probes/estimator.h"
#include "sampler/probes/progress.h"

// How far the process has come, or has gone between two points.
struct mark {
    uint64_t raises;
    uint64_t objects;
};

struct exceptions {
    struct estimator estimator;
    uint64_t counted; // of the raises that were left to chance
    struct mark read; // at the last reading
    struct mark hit;  // at the last hit
    double lapsed_rate;
    uint64_t freelist_words[COUNTER_POOLS];

    // Of the batch of looks:
    double looked_raises; // scaled, like the next
    double looked_objects;
    double objects;
};

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    struct exceptions *exceptions = state;
    g_autofree char *name = feed_class_name(feed, event);
    struct held *held = feed_hold(feed, raw);

    exceptions->hit = (struct mark){event->volume, counted_objects(&event->counters)};
    held_set_label(held, "class", name);
    if (feed->look || event->weight > 1) {
        estimator_add(&exceptions->estimator, feed,
                      (struct observation){.held = held,
                                           .time_ns = (int64_t)raw->time_ns,
                                           .count = event->weight,
                                           .weight = event->weight});
        return;
    }
    feed_emit(feed, held, (int64_t)raw->time_ns, 1, 1);
    held_free(held);
}

// One exception that is raised again and again allocates nothing, and then there is no such rate.
static double rate_by_objects(double raises, double objects)
{
    return objects >= raises / 2 && objects > 0 ? raises / objects : 0;
}

// The probes gave up in a storm, which is taken to have gone on.
static void account_for_lapse(struct exceptions *exceptions, const struct feed *feed,
                              const struct reading *reading, struct mark now)
{
    struct mark *read = &exceptions->read;

    if (exceptions->hit.raises > read->raises) {
        const int64_t raises = progress_take(&read->raises, exceptions->hit.raises);
        const int64_t objects = progress_take(&read->objects, exceptions->hit.objects);

        exceptions->lapsed_rate = rate_by_objects((double)raises, (double)objects);
    }
    const int64_t raises = progress_take(&read->raises, now.raises);
    const double objects = (double)progress_take(&read->objects, now.objects);
    const int64_t missed = MAX(raises, (int64_t)(objects * exceptions->lapsed_rate));

    feed_emit_unobserved(feed, reading->since_ns, missed, missed);
}

static void flush_looks(struct exceptions *exceptions, struct batch *batch, const struct feed *feed,
                        const struct reading *reading)
{
    const double rate = rate_by_objects(exceptions->looked_raises, exceptions->looked_objects);

    batch->total = rate > 0 && batch_weight(batch, reading) > 0
                       ? (int64_t)(rate * exceptions->objects)
                       : TOTAL_UNKNOWN;
    batch_flush(batch, feed, reading);
    exceptions->looked_raises = exceptions->looked_objects = exceptions->objects = 0;
}

// A look may hold only a thousand objects, so both counts are taken anew, at one instant and in
// full.
static struct mark read_mark(struct exceptions *exceptions, const struct feed *feed)
{
    const struct ruby *ruby = feed->target ? &feed->target->ruby : NULL;
    uint64_t *words = exceptions->freelist_words;
    struct raw_counters counters;

    if (ruby && feed->look && ruby->vm->layout->cache.uncounted && !words[0])
        object_cache_find(ruby, words);
    if (!ruby || !walk_counters(&ruby->memory, &ruby->vm->counters, &counters))
        return (struct mark){feed->gate->volume, 0};
    return (struct mark){feed->gate->volume,
                         counted_objects(&counters) + object_cache_count_pending(ruby, words)};
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct exceptions *exceptions = state;
    struct estimator *estimator = &exceptions->estimator;
    const struct mark now = read_mark(exceptions, feed);
    const int64_t by_chance = progress_take(&exceptions->counted, feed->gate->sampled_volume);

    if (reading->is_first) {
        exceptions->read = now;
        return;
    }
    if (feed->is_unattended)
        account_for_lapse(exceptions, feed, reading, now);

    const double raises = (double)progress_take(&exceptions->read.raises, now.raises);
    const double objects = (double)progress_take(&exceptions->read.objects, now.objects);
    if (reading->was_intermittent)
        exceptions->objects += objects;
    if (reading->was_intermittent && !reading->was_paused && reading->counters) {
        exceptions->looked_raises += feed->scale * raises;
        exceptions->looked_objects += feed->scale * objects;
    }
    estimator_count(estimator, reading, by_chance);
    for (struct batch *batch; (batch = estimator_due(estimator, reading));) {
        if (batch == &estimator->in_looks)
            flush_looks(exceptions, batch, feed, reading);
        else
            batch_flush(batch, feed, reading);
    }
}

static void clear(void *state)
{
    estimator_clear(&((struct exceptions *)state)->estimator);
}

const struct tracker_class exception_tracker = {
    .size = sizeof(struct exceptions), .take = take, .poll = poll, .clear = clear};
