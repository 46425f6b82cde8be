// The collector's time where there is nothing to probe: the timer's samples say where it is spent,
// and the VM's own clock, if it has one, how much.
#include "sampler/trackers/progress.h"
#include "sampler/trackers/recent.h"

struct gc_samples {
    struct recent recent;
    uint64_t counted_ns;
};

static void take(void *state, const struct feed *feed, const struct raw_event *event G_GNUC_UNUSED,
                 const struct raw_sample *raw)
{
    struct gc_samples *samples = state;
    struct held *held = feed_hold(feed, raw);

    held_set_label(held, "phase", raw->gc == RAW_GC_SWEEPING ? "sweep" : "mark");
    if (!feed->target->ruby.vm->counters.gc_ns[0])
        feed_emit(feed, held, (int64_t)raw->time_ns, 0, feed->period_ns);
    recent_add(&samples->recent, held, 1);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct gc_samples *samples = state;
    struct recent *recent = &samples->recent;
    const bool has_fresh = recent->entries.length > 0 && !recent->is_stale;

    feed_note(feed, "its Ruby has nothing to probe, so the collector is sampled and its pauses are "
                    "not counted");
    if (!reading->counters) {
        if (has_fresh && samples->counted_ns)
            recent_spread(recent, feed, reading->since_ns, recent->total * feed->period_ns, true);
        return;
    }
    if (!has_fresh && !reading->is_edge && !reading->is_first)
        return;

    const int64_t time_ns = progress_take(&samples->counted_ns, reading->counters->gc_ns[0] +
                                                                    reading->counters->gc_ns[1]);
    if (reading->is_first || recent_spread(recent, feed, reading->since_ns, time_ns, true))
        return;
    struct held *unknown = feed_hold_unknown(feed);
    feed_emit(feed, unknown, reading->since_ns, 0, time_ns);
    held_free(unknown);
}

static void clear(void *state)
{
    recent_clear(&((struct gc_samples *)state)->recent);
}

const struct tracker_class gc_sample_tracker = {sizeof(struct gc_samples), take, poll, clear};
