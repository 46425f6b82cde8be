// The collector's pauses: probes say where and in which phase, and the VM's own clock how long.
//
// Uprobes fire where the VM reads that clock. It adds each pause to a counter as it ends, so the
// next hit, or a poll, finds the length of the last pause there. From 3.3 each phase has a counter.
// Before, the time between hits divides one counter's gain. Before 3.1 there is no clock, and the
// time between USDT probes is all there is.
#include "sampler/probes/estimator.h"
#include "sampler/probes/gc_labels.h"
#include "sampler/probes/progress.h"

enum phase {
    PHASE_NONE,
    PHASE_MARK,
    PHASE_SWEEP,
    PHASE_COUNT,
};

struct pauses {
    struct estimator estimator;
    int64_t inexact_ns; // since the last reading, in pauses that are no samples of their own
    uint64_t counted_ns[2];
    uint64_t collections; // when the counters last moved
    bool is_watching;     // the gate has been open since then

    // The pause that is not yet settled:
    int64_t began_ns;   // 0 if there is none
    struct held *stack; // without the collector's frames; NULL if it was not taken
    uint32_t weight;
    uint16_t cause; // of its collection
    int64_t timed_ns[PHASE_COUNT];
    enum phase timing; // since `last_hit_ns`
    int64_t last_hit_ns;
    bool is_in_mark; // between the USDT probes on marking, which may enclose a sweep
};

static bool is_exact(const struct pauses *pauses, const struct feed *feed)
{
    return pauses->stack && pauses->weight == 1 && !feed->look;
}

static void emit(struct pauses *pauses, const struct feed *feed, enum phase phase, int64_t time_ns,
                 int64_t length_ns)
{
    const struct held *stack = pauses->stack;

    if (!is_exact(pauses, feed))
        pauses->inexact_ns += length_ns;
    if (!stack || length_ns <= 0)
        return;
    const bool is_mark = phase == PHASE_MARK;
    g_autofree const struct frame **frames = g_new(const struct frame *, stack->depth + 1);

    frames[0] = feed->stack->markers[MARKER_GC];
    memcpy(frames + 1, stack->frames, stack->depth * sizeof(*frames));

    struct held *pause = held_new(&(struct sample){.pid = stack->pid,
                                                   .tid = stack->tid,
                                                   .labels = stack->labels,
                                                   .depth = stack->depth + 1,
                                                   .frames = frames},
                                  feed->stack->markers[is_mark ? MARKER_MARKING : MARKER_SWEEPING]);
    gc_labels_set(pause, !is_mark, pauses->cause);
    if (is_exact(pauses, feed)) {
        feed_emit(feed, pause, time_ns, 1, length_ns);
        held_free(pause);
        return;
    }
    estimator_add(&pauses->estimator, feed,
                  (struct observation){.held = pause,
                                       .time_ns = time_ns,
                                       .count = pauses->weight,
                                       .weight = (double)length_ns * pauses->weight});
}

static void forget_pause(struct pauses *pauses)
{
    g_clear_pointer(&pauses->stack, held_free);
    pauses->began_ns = pauses->timed_ns[PHASE_MARK] = pauses->timed_ns[PHASE_SWEEP] = 0;
}

static void close_pause(struct pauses *pauses, const struct feed *feed, int64_t mark_ns,
                        int64_t sweep_ns)
{
    emit(pauses, feed, PHASE_MARK, pauses->began_ns, mark_ns);
    emit(pauses, feed, PHASE_SWEEP, pauses->began_ns + mark_ns, sweep_ns);
    forget_pause(pauses);
}

static void close_as_timed(struct pauses *pauses, const struct feed *feed)
{
    close_pause(pauses, feed, pauses->timed_ns[PHASE_MARK], pauses->timed_ns[PHASE_SWEEP]);
}

static void begin_pause(struct pauses *pauses, const struct feed *feed,
                        const struct raw_event *event, const struct raw_sample *raw)
{
    g_clear_pointer(&pauses->stack, held_free);
    pauses->stack = event->weight ? feed_hold(feed, raw) : NULL;
    pauses->weight = event->weight;
    pauses->began_ns = (int64_t)raw->time_ns;
}

static int64_t mark_share(const struct pauses *pauses, int64_t total_ns)
{
    const int64_t mark_ns = pauses->timed_ns[PHASE_MARK];
    const int64_t sweep_ns = pauses->timed_ns[PHASE_SWEEP];

    if (sweep_ns == 0)
        return total_ns;
    return (int64_t)((double)total_ns * ((double)mark_ns / (double)(mark_ns + sweep_ns)));
}

// Whole collections that fire no probe, or take no time, show that the sites are of no use here.
static void check_sites(const struct pauses *pauses, const struct feed *feed,
                        const struct raw_counters *counters, bool has_gained)
{
    if (!pauses->is_watching || counted_collections(counters) <= pauses->collections + 1 ||
        (has_gained && feed->gate->volume))
        return;
    feed_note(feed,
              has_gained
                  ? "its collections fired no probe, so the place that rbloupe found is wrong"
                  : "pauses are missing, because the program turned GC.measure_total_time off");
    feed->target->image->is_refuted[PROBE_GC] = true;
}

static void settle(struct pauses *pauses, const struct feed *feed,
                   const struct raw_counters *counters)
{
    const int64_t first_ns = progress_take(&pauses->counted_ns[0], counters->gc_ns[0]);
    const int64_t total_ns = first_ns + progress_take(&pauses->counted_ns[1], counters->gc_ns[1]);

    check_sites(pauses, feed, counters, total_ns > 0);
    if (total_ns == 0)
        return;
    const int64_t mark_ns =
        feed->target->ruby.vm->counters.gc_ns[1] ? first_ns : mark_share(pauses, total_ns);

    if (feed->gate->volume)
        pauses->collections = counted_collections(counters);
    close_pause(pauses, feed, mark_ns, total_ns - mark_ns);
}

static enum phase phase_of(uint32_t gc_flags)
{
    const uint32_t mode = gc_flags & RUBY_GC_MODE_MASK;

    return !mode ? PHASE_NONE : mode == RUBY_GC_MARKING ? PHASE_MARK : PHASE_SWEEP;
}

static void follow_usdt(struct pauses *pauses, const struct feed *feed,
                        const struct raw_event *event, const struct raw_sample *raw)
{
    if (event->site == SITE_MARK_BEGIN || event->site == SITE_SWEEP_BEGIN) {
        pauses->timing = event->site == SITE_MARK_BEGIN ? PHASE_MARK : PHASE_SWEEP;
        pauses->is_in_mark |= event->site == SITE_MARK_BEGIN;
        if (!pauses->began_ns)
            begin_pause(pauses, feed, event, raw);
    } else if (event->site == SITE_MARK_END || !pauses->is_in_mark) {
        pauses->timing = PHASE_NONE;
        pauses->is_in_mark = false;
        close_as_timed(pauses, feed);
        if (phase_of(event->counters.gc_flags) == PHASE_MARK)
            feed_note(feed, "steps of incremental marking are missing, as they fire no USDT probe");
    }
}

static void follow_clock(struct pauses *pauses, const struct feed *feed,
                         const struct raw_event *event, const struct raw_sample *raw)
{
    if (event->site == SITE_GC_START || event->site == SITE_GC_STEP) {
        pauses->timing =
            event->site == SITE_GC_START ? PHASE_MARK : phase_of(event->counters.gc_flags);
        begin_pause(pauses, feed, event, raw);
    } else {
        pauses->timing = event->site == SITE_GC_SWEEP && pauses->timing ? PHASE_SWEEP : PHASE_NONE;
    }
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    struct pauses *pauses = state;
    const int64_t time_ns = (int64_t)raw->time_ns;

    if (!event)
        return;
    if (feed->source == SOURCE_UPROBE)
        settle(pauses, feed, &event->counters);
    if (pauses->timing && pauses->began_ns)
        pauses->timed_ns[pauses->timing] += time_ns - pauses->last_hit_ns;
    pauses->last_hit_ns = time_ns;
    // A collection's cause is complete only once it is under way.
    pauses->cause = event->site == SITE_GC_START ? 0 : raw->gc_cause;
    if (feed->source == SOURCE_USDT)
        follow_usdt(pauses, feed, event, raw);
    else
        follow_clock(pauses, feed, event, raw);
}

static void follow_counters(struct pauses *pauses, const struct feed *feed,
                            const struct reading *reading)
{
    const struct raw_counters *counters = reading->counters;

    if (reading->is_first)
        memcpy(pauses->counted_ns, counters->gc_ns, sizeof(pauses->counted_ns));
    if (reading->was_paused) {
        // The hits that would have ended its last pause may never have come.
        forget_pause(pauses);
        pauses->timing = PHASE_NONE;
        pauses->is_in_mark = pauses->is_watching = false;
    } else if (!reading->is_first && !pauses->is_watching) {
        pauses->collections = counted_collections(counters);
        pauses->is_watching = true;
    }
    if (feed->source == SOURCE_UPROBE &&
        (reading->was_paused || !(counters->gc_flags & RUBY_GC_RUNNING)))
        settle(pauses, feed, counters);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct pauses *pauses = state;
    const int64_t attended_ns = pauses->inexact_ns;

    if (!reading->counters)
        close_as_timed(pauses, feed);
    else if (!reading->is_overtaken)
        follow_counters(pauses, feed, reading);
    if (feed->is_unattended) {
        feed_emit_unobserved(feed, reading->since_ns, 0, pauses->inexact_ns - attended_ns);
        pauses->inexact_ns = attended_ns;
    }
    if (!reading->is_first)
        estimator_poll(&pauses->estimator, feed, reading,
                       reading->was_intermittent && feed->source == SOURCE_USDT
                           ? TOTAL_UNKNOWN
                           : pauses->inexact_ns);
    pauses->inexact_ns = 0;
}

// A look that left at its end would lose the long pauses.
static bool is_mid_event(const void *state)
{
    return ((const struct pauses *)state)->stack;
}

static void clear(void *state)
{
    struct pauses *pauses = state;

    forget_pause(pauses);
    estimator_clear(&pauses->estimator);
}

const struct tracker_class gc_pause_tracker = {.size = sizeof(struct pauses),
                                               .take = take,
                                               .poll = poll,
                                               .clear = clear,
                                               .is_mid_event = is_mid_event};
