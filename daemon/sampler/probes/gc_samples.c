// The collector's time where there is nothing to probe: the timer's samples say where it is spent,
// and the VM's own clock, if it has one, how much.
#include "sampler/probes/estimator.h"
#include "sampler/probes/gc_labels.h"
#include "sampler/probes/progress.h"

struct gc_samples {
    struct estimator estimator;
    uint64_t counted_ns;
    uint64_t collections;
};

static void take(void *state, const struct feed *feed, const struct raw_event *event G_GNUC_UNUSED,
                 const struct raw_sample *raw)
{
    struct gc_samples *samples = state;
    const struct sample sample = feed_name(feed, raw);
    struct held *held = held_new(
        &sample, raw->gc == RAW_GC_BETWEEN_PHASES ? feed->stack->markers[MARKER_MARKING] : NULL);

    gc_labels_set(held, raw->gc == RAW_GC_SWEEPING, raw->gc_cause);
    estimator_add(&samples->estimator, feed,
                  (struct observation){
                      .held = held, .time_ns = sample.time_ns, .weight = (double)feed->period_ns});
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct gc_samples *samples = state;
    const struct raw_counters *counters = reading->counters;

    feed_note(feed, "its Ruby has nothing to probe, so the collector is sampled and its pauses are "
                    "not counted");
    if (!counters) {
        estimator_poll(&samples->estimator, feed, reading, TOTAL_UNKNOWN);
        return;
    }
    const int64_t true_ns =
        progress_take(&samples->counted_ns, counters->gc_ns[0] + counters->gc_ns[1]);
    const int64_t collections = progress_take(&samples->collections, counted_collections(counters));
    // The clock may be switched off, and a pause reaches it only as it ends.
    const bool is_timed = feed->target->ruby.vm->counters.gc_ns[0] && (true_ns || !collections) &&
                          !(reading->is_edge && counters->gc_flags & RUBY_GC_RUNNING);

    if (!reading->is_first)
        estimator_poll(&samples->estimator, feed, reading, is_timed ? true_ns : TOTAL_UNKNOWN);
}

static void clear(void *state)
{
    estimator_clear(&((struct gc_samples *)state)->estimator);
}

const struct tracker_class gc_sample_tracker = {
    .size = sizeof(struct gc_samples), .take = take, .poll = poll, .clear = clear};
