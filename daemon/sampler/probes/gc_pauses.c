// The collector's pauses: probes say where and in which phase, and the VM's own clock how long.
//
// Summed probe times are wrong both ways: they include the traps, and the USDT probes miss the
// steps of incremental marking. But the VM adds each pause to a counter as it ends, so the next
// hit, or a poll, finds the length of the last pause there. From 3.3 each phase has a counter.
// Before, the time between hits divides one counter's gain, and before 3.1 it is all there is.
#include "sampler/probes/gc_labels.h"
#include "sampler/probes/progress.h"
#include "sampler/probes/recent.h"

#define MAX_TICKS 4096 // more than the highest rate brings between two drains

enum phase {
    PHASE_NONE,
    PHASE_MARK,
    PHASE_SWEEP,
    PHASE_COUNT,
};

struct pauses {
    struct held *stack; // of the latest hit that had one, without the collector's frames
    uint64_t counted_ns[2];
    uint64_t collections; // when the counters last moved
    bool has_no_clock;

    // The pause that is not yet settled:
    int64_t began_ns; // 0 if there is none
    uint16_t cause;   // of its collection
    int64_t timed_ns[PHASE_COUNT];
    enum phase timing;    // since `last_hit_ns`
    enum phase remainder; // gets what was not timed; with none, the timed are scaled
    int64_t last_hit_ns;
    bool is_in_mark;     // between the mark probes, which may enclose a sweep
    bool is_incremental; // marking goes on in steps that fire no probe

    // The timer's samples say where those steps were taken.
    GQueue ticks; // of struct tick: in marking, and not yet known to be in a step
    struct recent steps;
    int64_t unplaced_ns;
    int64_t last_step_ns; // when it led into a sweep, until its length is known
};

struct tick {
    int64_t time_ns;
    struct held *held;
};

static void emit(const struct pauses *pauses, const struct feed *feed, enum phase phase,
                 int64_t time_ns, int64_t count, int64_t length_ns)
{
    if (length_ns <= 0)
        return;
    struct held *unobserved = pauses->stack ? NULL : feed_hold_unobserved(feed);
    const struct held *stack = pauses->stack ? pauses->stack : unobserved;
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
    feed_emit(feed, pause, time_ns, count, length_ns);
    held_free(pause);
    held_free(unobserved);
}

static void close_pause(struct pauses *pauses, const struct feed *feed, int64_t time_ns,
                        int64_t mark_ns, int64_t sweep_ns)
{
    // A gain with no hit is a sum of pauses that were not seen.
    const int64_t count = pauses->began_ns != 0;

    time_ns = count ? pauses->began_ns : time_ns;
    emit(pauses, feed, PHASE_MARK, time_ns, count, mark_ns);
    emit(pauses, feed, PHASE_SWEEP, time_ns + count * mark_ns, count, sweep_ns);
    pauses->began_ns = pauses->timed_ns[PHASE_MARK] = pauses->timed_ns[PHASE_SWEEP] = 0;
    pauses->remainder = PHASE_NONE;
}

static void close_as_timed(struct pauses *pauses, const struct feed *feed)
{
    close_pause(pauses, feed, 0, pauses->timed_ns[PHASE_MARK], pauses->timed_ns[PHASE_SWEEP]);
}

static int64_t mark_share(const struct pauses *pauses, int64_t total_ns)
{
    const int64_t mark_ns = pauses->timed_ns[PHASE_MARK];
    const int64_t sweep_ns = pauses->timed_ns[PHASE_SWEEP];

    if (pauses->remainder == PHASE_SWEEP)
        return MIN(mark_ns, total_ns);
    if (pauses->remainder == PHASE_MARK)
        return total_ns - MIN(sweep_ns, total_ns);
    if (mark_ns + sweep_ns == 0)
        return total_ns;
    return (int64_t)((double)total_ns * (double)mark_ns / (double)(mark_ns + sweep_ns));
}

static void drop_tick(struct pauses *pauses, bool was_in_step)
{
    g_autofree struct tick *tick = g_queue_pop_head(&pauses->ticks);

    if (was_in_step)
        recent_add(&pauses->steps, tick->held, 1);
    else
        held_free(tick->held);
}

static void take_tick(struct pauses *pauses, const struct feed *feed, const struct raw_sample *raw)
{
    if (raw->gc != RAW_GC_MARKING || feed->source != SOURCE_USDT)
        return;
    struct tick *tick = g_new(struct tick, 1);

    *tick = (struct tick){(int64_t)raw->time_ns, feed_hold(feed, raw)};
    gc_labels_set(tick->held, false, raw->gc_cause);
    g_queue_push_tail(&pauses->ticks, tick);
    if (pauses->ticks.length > MAX_TICKS)
        drop_tick(pauses, false);
}

// The steps' time waits for a sample to go with it, unless it is `now_or_never`.
static void place_steps(struct pauses *pauses, const struct feed *feed, int64_t time_ns,
                        bool now_or_never)
{
    if (!pauses->unplaced_ns ||
        (!now_or_never && (pauses->steps.is_stale || !pauses->steps.entries.length)))
        return;
    if (!recent_spread(&pauses->steps, feed, time_ns, pauses->unplaced_ns, true))
        emit(pauses, feed, PHASE_MARK, time_ns, 0, pauses->unplaced_ns);
    pauses->unplaced_ns = 0;
    pauses->steps.is_stale = true;
}

static void sort_ticks(struct pauses *pauses, int64_t until_ns, bool were_in_steps)
{
    for (const struct tick *tick;
         (tick = g_queue_peek_head(&pauses->ticks)) && tick->time_ns < until_ns;)
        drop_tick(pauses, were_in_steps);
}

// Returns the sweeping that it found.
static int64_t settle(struct pauses *pauses, const struct feed *feed,
                      const struct raw_counters *counters, int64_t time_ns)
{
    int64_t mark_ns = progress_take(&pauses->counted_ns[0], counters->gc_ns[0]);
    int64_t sweep_ns = progress_take(&pauses->counted_ns[1], counters->gc_ns[1]);
    const uint64_t collections = counters->collections[0] + counters->collections[1];
    int64_t steps_ns = 0;

    if (mark_ns + sweep_ns == 0) {
        if (feed->source == SOURCE_UPROBE && collections > pauses->collections + 1)
            feed_note(feed,
                      "pauses are missing, because the program turned GC.measure_total_time off");
        return 0;
    }
    pauses->collections = collections;
    pauses->has_no_clock = false;
    if (!feed->target->ruby.vm->counters.gc_ns[1]) {
        if (pauses->is_incremental)
            steps_ns = MAX(mark_ns - pauses->timed_ns[PHASE_MARK], 0);
        const int64_t total_ns = mark_ns - steps_ns;
        mark_ns = mark_share(pauses, total_ns);
        sweep_ns = total_ns - mark_ns;
    }
    if (pauses->last_step_ns) // it has a stack of its own
        sort_ticks(pauses, pauses->last_step_ns - mark_ns, true);
    pauses->last_step_ns = 0;
    close_pause(pauses, feed, time_ns, mark_ns, sweep_ns);
    pauses->unplaced_ns += steps_ns;
    return sweep_ns;
}

static enum phase phase_of(uint32_t gc_flags)
{
    const uint32_t mode = gc_flags & RUBY_GC_MODE_MASK;

    return !mode ? PHASE_NONE : mode == RUBY_GC_MARKING ? PHASE_MARK : PHASE_SWEEP;
}

static void follow_usdt(struct pauses *pauses, const struct feed *feed,
                        const struct raw_event *event)
{
    if (event->site == SITE_MARK_BEGIN) {
        pauses->timing = PHASE_MARK;
        pauses->is_in_mark = true;
        pauses->is_incremental = false;
    } else if (event->site == SITE_SWEEP_BEGIN) {
        pauses->timing = PHASE_SWEEP;
        if (pauses->is_incremental) // its last step has led into this sweep
            pauses->remainder = PHASE_MARK;
        pauses->is_incremental = false;
    } else if (event->site == SITE_MARK_END || !pauses->is_in_mark) {
        pauses->timing = PHASE_NONE;
        pauses->is_in_mark = false;
        pauses->is_incremental = phase_of(event->counters.gc_flags) == PHASE_MARK;
        if (pauses->has_no_clock)
            close_as_timed(pauses, feed);
        if (pauses->has_no_clock && pauses->is_incremental)
            feed_note(feed, "steps of incremental marking are missing, as this Ruby neither probes "
                            "nor times them");
    }
}

static void follow_functions(struct pauses *pauses, const struct raw_event *event, int64_t gap_ns)
{
    const enum phase phase = phase_of(event->counters.gc_flags);

    if (event->site == SITE_GC_SWEEP) { // which always follows marking
        pauses->timed_ns[PHASE_MARK] += MAX(gap_ns, 0);
        pauses->remainder = PHASE_SWEEP;
    } else if (event->site == SITE_GC_START || (event->site == SITE_GC_STEP && phase)) {
        pauses->remainder = event->site == SITE_GC_START ? PHASE_MARK : phase;
    }
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    struct pauses *pauses = state;

    if (!event) {
        take_tick(pauses, feed, raw);
        return;
    }
    const uint32_t site = event->site;
    const int64_t time_ns = (int64_t)raw->time_ns;
    const int64_t gap_ns = pauses->last_hit_ns ? time_ns - pauses->last_hit_ns : 0;

    if (site == SITE_GC_RETURN && pauses->remainder == PHASE_SWEEP) {
        pauses->timed_ns[PHASE_SWEEP] = gap_ns;
        pauses->remainder = PHASE_NONE;
    }
    // A collection has its cause only after its function has been entered.
    if (feed->source == SOURCE_UPROBE)
        pauses->cause = raw->gc_cause;
    const int64_t swept_ns = settle(pauses, feed, &event->counters, time_ns);
    if (site == SITE_SWEEP_BEGIN && pauses->is_incremental)
        pauses->last_step_ns = time_ns;
    if (!pauses->last_step_ns) {
        sort_ticks(pauses, time_ns, false);
        place_steps(pauses, feed, time_ns, false);
    }

    // A collection begins, and the last pause never reached the counter: it is switched off.
    if (site == SITE_MARK_BEGIN && pauses->timed_ns[PHASE_MARK]) {
        pauses->has_no_clock = true;
        close_as_timed(pauses, feed);
    }
    if (pauses->timing)
        pauses->timed_ns[pauses->timing] += gap_ns;
    if ((event->flags & EVENT_HAS_STACK) && !pauses->is_in_mark) {
        held_free(pauses->stack);
        pauses->stack = feed_hold(feed, raw);
    }
    // A call that finds nothing to do is no pause.
    if (site == SITE_GC_START || site == SITE_GC_STEP)
        pauses->began_ns = time_ns;
    else if (!pauses->began_ns &&
             (site == SITE_MARK_BEGIN || site == SITE_SWEEP_BEGIN || site == SITE_GC_SWEEP))
        pauses->began_ns = time_ns - (site == SITE_GC_SWEEP ? gap_ns - swept_ns : 0);
    pauses->last_hit_ns = time_ns;
    pauses->cause = site == SITE_GC_START ? 0 : raw->gc_cause;
    if (feed->source == SOURCE_USDT)
        follow_usdt(pauses, feed, event);
    else
        follow_functions(pauses, event, gap_ns - swept_ns);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct pauses *pauses = state;
    const struct raw_counters *counters = reading->counters;

    if (!counters) {
        close_as_timed(pauses, feed);
    } else if (reading->is_first) {
        memcpy(pauses->counted_ns, counters->gc_ns, sizeof(pauses->counted_ns));
        pauses->collections = counters->collections[0] + counters->collections[1];
        pauses->has_no_clock = !feed->target->ruby.vm->counters.gc_ns[0];
    } else if (reading->was_paused) {
        // The hits that would have ended its last pause may never have come.
        pauses->timing = PHASE_NONE;
        pauses->is_in_mark = pauses->is_incremental = false;
        pauses->began_ns = pauses->last_hit_ns = 0;
        pauses->cause = 0;
        if (feed->is_unattended)
            g_clear_pointer(&pauses->stack, held_free);
        settle(pauses, feed, counters, reading->since_ns);
    } else if (!(counters->gc_flags & RUBY_GC_RUNNING)) {
        settle(pauses, feed, counters, reading->since_ns);
        sort_ticks(pauses, reading->now_ns, pauses->is_incremental);
    }
    place_steps(pauses, feed, reading->since_ns, reading->is_edge || !counters);
}

static void clear(void *state)
{
    struct pauses *pauses = state;

    sort_ticks(pauses, INT64_MAX, false);
    recent_clear(&pauses->steps);
    held_free(pauses->stack);
}

const struct tracker_class gc_pause_tracker = {sizeof(struct pauses), take, poll, clear};
