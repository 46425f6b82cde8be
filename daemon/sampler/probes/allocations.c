// Allocations: an object is sampled when its size pool takes a heap page (bpf/refills.h), and the
// total is the VM's own count.
//
// That is one trap in hundreds of objects, on any build, and it sees every kind of object. Ruby's
// USDT probes trap at each object and miss many, so they are not used.
#include "ruby/object.h"
#include "ruby/object_cache.h"
#include "sampler/growth.h"
#include "sampler/probes/alloc_watch.h"
#include "sampler/probes/estimator.h"
#include "sampler/probes/progress.h"

struct allocations {
    struct estimator estimator;
    struct alloc_watch watch;
    uint64_t counted;
    uint64_t volume; // the gate's, at the last reading
    uint64_t freelist_words[COUNTER_POOLS];
    struct retention *retention; // NULL unless the type `retained` is wanted

    // The last sample, until it has a class:
    struct held *waiting; // the estimator's
    uint64_t fresh;
    uint64_t collections;
};

static void end_wait(struct allocations *allocations, const struct feed *feed,
                     const struct raw_event *event)
{
    if (allocations->waiting && event->object == allocations->fresh &&
        (event->value || event->flags & EVENT_IS_INTERNAL)) {
        g_autofree char *name = feed_class_name(feed, event);

        held_set_label(allocations->waiting, "class", name);
    }
    allocations->waiting = NULL;
}

// Without a collection since, the slot still holds its object.
static void end_wait_by_reading(struct allocations *allocations, const struct feed *feed,
                                const struct reading *reading)
{
    struct raw_event event = {.object = allocations->fresh, .key = (uint64_t)reading->now_ns};
    struct ruby_object object;

    if (allocations->waiting && reading->counters &&
        counted_collections(reading->counters) == allocations->collections &&
        ruby_read(&feed->target->ruby, event.object, &object) && object.words[0]) {
        event.value = object.words[OBJECT_CLASS];
        event.flags = walk_type(&object) == RUBY_T_IMEMO || !event.value ? EVENT_IS_INTERNAL : 0;
    }
    end_wait(allocations, feed, &event);
}

// They are found only while one of them has a slot.
static void find_freelists(struct allocations *allocations, const struct feed *feed)
{
    uint64_t words[COUNTER_POOLS];

    if (allocations->freelist_words[0] || !object_cache_find(&feed->target->ruby, words))
        return;
    for (size_t i = 0; i < COUNTER_POOLS; i++)
        feed->slot->refills.pools[i].freelist_word = allocations->freelist_words[i] = words[i];
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    struct allocations *allocations = state;

    if (event->site == SITE_WATCHED) {
        alloc_watch_take(&allocations->watch, feed, allocations->retention, event, raw);
        return;
    }
    if (allocations->retention && event->flags & EVENT_HAS_MARKED)
        retention_hurry(allocations->retention);
    end_wait(allocations, feed, event);
    if (!event->fresh)
        return;
    if (event->flags & EVENT_IS_AWAITED)
        find_freelists(allocations, feed);
    allocations->waiting = feed_hold(feed, raw);
    allocations->fresh = event->fresh;
    allocations->collections = counted_collections(&event->counters);
    alloc_watch_note_sample(&allocations->watch, feed, event, allocations->waiting);

    struct survivor *survivor =
        allocations->retention
            ? retention_follow(allocations->retention, allocations->waiting, event)
            : NULL;
    estimator_add(&allocations->estimator, feed,
                  (struct observation){.held = allocations->waiting,
                                       .time_ns = (int64_t)raw->time_ns,
                                       .count = event->weight,
                                       .weight = event->weight,
                                       .tag = event->pool,
                                       .survivor = survivor});
}

// An object that was swept before the next hit has left no class. The nearest sample with the same
// stack and size tells it, or short-lived classes would be counted too low.
static const char *class_of_nearest(const GArray *observations, guint index)
{
    const struct observation *own = &g_array_index(observations, struct observation, index);

    for (guint step = 1; step < 2 * observations->len; step++) {
        const guint at = step % 2 ? index - (step + 1) / 2 : index + step / 2;
        if (at >= observations->len)
            continue;
        const struct observation *other = &g_array_index(observations, struct observation, at);
        const char *name = other->tag == own->tag && held_has_frames_of(other->held, own->held)
                               ? labels_find(other->held->labels, "class")
                               : NULL;
        if (name)
            return name;
    }
    return CLASS_UNKNOWN;
}

// If no object of the other stack was followed, the sample stays what it was for `retained`.
static void share_out_and_retain(struct allocations *allocations, struct observation *sample,
                                 double objects)
{
    const struct sample as_taken = held_sample(sample->held, sample->time_ns);
    struct held *own = held_new(&as_taken, NULL);
    struct survivor *witness = NULL;

    sample->held = cycles_share_out(&allocations->watch.cycles, sample->held, sample->tag,
                                    sample->time_ns, sample->weight);
    if (cycles_key(sample->held, sample->tag) != cycles_key(own, sample->tag))
        witness = retention_find_witness(allocations->retention, sample->held, sample->tag,
                                         sample->time_ns);
    retention_add(allocations->retention, witness ? sample->held : own,
                  witness ? witness : sample->survivor, sample->time_ns, objects);
    g_clear_pointer(&sample->survivor, survivor_unref);
    held_free(own);
}

static void revise(struct allocations *allocations, const struct batch *batch,
                   const struct reading *reading)
{
    const GArray *observations = batch->observations;
    const double factor = batch_factor(batch, reading);

    for (guint i = 0; i < observations->len; i++) {
        struct held *held = g_array_index(observations, struct observation, i).held;

        if (!labels_find(held->labels, "class"))
            held_set_label(held, "class", class_of_nearest(observations, i));
    }
    for (guint i = 0; i < observations->len; i++) {
        struct observation *sample = &g_array_index(observations, struct observation, i);

        if (allocations->retention && sample->survivor)
            share_out_and_retain(allocations, sample, sample->weight * factor);
        else
            sample->held = cycles_share_out(&allocations->watch.cycles, sample->held, sample->tag,
                                            sample->time_ns, sample->weight);
    }
}

static void begin(struct allocations *allocations, const struct feed *feed)
{
    const struct ruby_layout *layout = feed->target->ruby.vm->layout;

    allocations->freelist_words[0] = 0;
    feed->slot->refills = (struct refills){
        .page = layout->page,
        .has_one_counter = layout->heap.allocations && layout->heap.pool_count > 1,
    };
}

// The VM's counters lag on 4.0. A process that has gone leaves only what the kernel has counted.
static int64_t count_objects(struct allocations *allocations, const struct feed *feed,
                             const struct reading *reading, int64_t volume)
{
    if (!reading->counters)
        return volume;
    find_freelists(allocations, feed);
    return progress_take(
        &allocations->counted,
        counted_objects(reading->counters) +
            object_cache_count_pending(&feed->target->ruby, allocations->freelist_words));
}

static void retain_if_wanted(struct allocations *allocations, const struct feed *feed)
{
    const bool is_wanted =
        subscriptions_want(feed->subscriptions, &profile_types[PROFILE_RETAINED], feed->process);

    if (!is_wanted)
        g_clear_pointer(&allocations->retention, retention_free);
    else if (!allocations->retention)
        allocations->retention = retention_new();
    feed->slot->refills.wakes_after_marking = is_wanted;
}

// A process that has ended is counted as it last was.
static void pass_on_retained(struct retention *retention, const struct feed *feed,
                             const struct reading *reading)
{
    if (reading->counters) {
        retention_report(retention, feed, reading->now_ns);
        // A collection that no allocation follows is not announced.
        retention_hurry(retention);
        return;
    }
    g_autoptr(GPtrArray) windows =
        growth_subscribers(feed->subscriptions, &profile_types[PROFILE_RETAINED], true);
    retention_deliver(retention, feed, windows);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct allocations *allocations = state;

    if (reading->is_first)
        begin(allocations, feed);
    retain_if_wanted(allocations, feed);

    const int64_t volume = progress_take(&allocations->volume, feed->gate->volume);
    const int64_t objects = count_objects(allocations, feed, reading, volume);
    if (reading->was_paused) // the slot may have had other objects meanwhile
        feed->slot->refills.fresh_slot = 0;
    alloc_watch_poll(&allocations->watch, feed, reading);
    if (reading->is_first)
        return;

    const int64_t attended = feed->is_unattended ? MIN(objects, volume) : objects;
    feed_emit_unobserved(feed, reading->since_ns, objects - attended, objects - attended);
    estimator_count(&allocations->estimator, reading, attended);
    for (struct batch *batch; (batch = estimator_due(&allocations->estimator, reading));) {
        end_wait_by_reading(allocations, feed, reading);
        if (batch->observations)
            revise(allocations, batch, reading);
        batch_flush(batch, feed, reading);
    }
    if (allocations->retention)
        pass_on_retained(allocations->retention, feed, reading);
}

static void clear(void *state)
{
    struct allocations *allocations = state;

    estimator_clear(&allocations->estimator);
    alloc_watch_clear(&allocations->watch);
    retention_free(allocations->retention);
}

static struct retention *retention_of(void *state)
{
    return ((struct allocations *)state)->retention;
}

const struct tracker_class allocation_tracker = {.size = sizeof(struct allocations),
                                                 .take = take,
                                                 .poll = poll,
                                                 .clear = clear,
                                                 .retention = retention_of};
