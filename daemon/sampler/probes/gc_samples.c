// The collector's time where there is nothing to probe: the timer's samples say where it is spent,
// and the VM's own clock, if it has one, how much.
#include "sampler/probes/gc_labels.h"
#include "sampler/probes/progress.h"
#include "sampler/probes/recent.h"

struct gc_samples {
    struct recent recent;
    uint64_t counted_ns;
    int64_t sampled_ns; // since the clock was last read
    int64_t excess_ns;  // by which earlier samples overstated it
};

static void take(void *state, const struct feed *feed, const struct raw_event *event G_GNUC_UNUSED,
                 const struct raw_sample *raw)
{
    struct gc_samples *samples = state;
    const struct sample sample = feed_name(feed, raw);
    struct held *held = held_new(
        &sample, raw->gc == RAW_GC_BETWEEN_PHASES ? feed->stack->markers[MARKER_MARKING] : NULL);
    const int64_t repaid_ns = MIN(samples->excess_ns, feed->period_ns / 2);

    samples->excess_ns -= repaid_ns;
    samples->sampled_ns += feed->period_ns;
    gc_labels_set(held, raw->gc == RAW_GC_SWEEPING, raw->gc_cause);
    feed_emit(feed, held, sample.time_ns, 0, feed->period_ns - repaid_ns);
    recent_add(&samples->recent, held, 1);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct gc_samples *samples = state;
    const struct raw_counters *counters = reading->counters;

    feed_note(feed, "its Ruby has nothing to probe, so the collector is sampled and its pauses are "
                    "not counted");
    // A pause reaches the clock only as it ends.
    if (!counters || (!reading->is_first && (counters->gc_flags & RUBY_GC_RUNNING)))
        return;
    const int64_t true_ns =
        progress_take(&samples->counted_ns, counters->gc_ns[0] + counters->gc_ns[1]);

    if (true_ns > 0 && !reading->is_first)
        samples->excess_ns += samples->sampled_ns - true_ns;
    samples->sampled_ns = 0;
    if (samples->excess_ns < 0 &&
        recent_spread(&samples->recent, feed, reading->since_ns, -samples->excess_ns, true))
        samples->excess_ns = 0;
    if (samples->excess_ns >= 0 || !reading->is_edge)
        return;

    struct held *unobserved = feed_hold_unobserved(feed);
    feed_emit(feed, unobserved, reading->since_ns, 0, -samples->excess_ns);
    held_free(unobserved);
    samples->excess_ns = 0;
}

static void clear(void *state)
{
    recent_clear(&((struct gc_samples *)state)->recent);
}

const struct tracker_class gc_sample_tracker = {sizeof(struct gc_samples), take, poll, clear};
