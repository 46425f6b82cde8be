#include "sampler/requests/timeline.h"

#define MAX_RAW_TICKS 64
// A sample says nothing of the CPU time that is further from it than this many periods.
#define REACH_PERIODS 2

struct tick {
    int64_t time_ns;
    int64_t cpu_ns; // of the request, from the end of what is settled
    struct pooled_stack *stack;
};

struct timeline {
    int64_t period_ns;
    int64_t start_ns;
    int64_t settled_ns;
    int64_t charged_ns;
    struct slice present;
    GArray *settled;
    GArray *unsettled;
    GQueue raw_ticks;
    GArray *ticks;
    bool has_old_tick; // the first of them is from before `settled_ns`, and has its `cpu_ns`
};

struct pooled_stack *stack_namer_name(const struct stack_namer *namer, const struct raw_sample *raw)
{
    struct sample sample;

    if (!namer->target)
        return NULL;
    target_name_sample(namer->target, raw, namer->room, &sample);
    return stack_pool_get(namer->pool, namer->target->vm_id, &sample);
}

static void clear_tick(void *tick)
{
    pooled_stack_unref(((struct tick *)tick)->stack);
}

struct timeline *timeline_new(int64_t start_ns, int64_t period_ns)
{
    struct timeline *timeline = g_new(struct timeline, 1);

    *timeline = (struct timeline){.period_ns = period_ns,
                                  .start_ns = start_ns,
                                  .settled_ns = start_ns,
                                  .charged_ns = start_ns,
                                  .present = {.state = THREAD_RUNNING},
                                  .settled = slices_new(),
                                  .unsettled = slices_new(),
                                  .ticks = g_array_new(FALSE, FALSE, sizeof(struct tick))};
    g_array_set_clear_func(timeline->ticks, clear_tick);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    slice_clear(&timeline->present);
    g_array_unref(timeline->settled);
    g_array_unref(timeline->unsettled);
    g_queue_clear_full(&timeline->raw_ticks, g_free);
    g_array_unref(timeline->ticks);
    g_free(timeline);
}

int64_t timeline_start_ns(const struct timeline *timeline)
{
    return timeline->start_ns;
}

int64_t timeline_length_ns(const struct timeline *timeline)
{
    return timeline->charged_ns - timeline->start_ns;
}

const struct slice *timeline_present(const struct timeline *timeline)
{
    return &timeline->present;
}

static void charge(struct timeline *timeline, int64_t to_ns)
{
    timeline->present.length_ns = to_ns - timeline->charged_ns;
    slices_append(timeline->unsettled, &timeline->present);
    timeline->charged_ns = to_ns;
}

void timeline_change(struct timeline *timeline, const struct slice *present)
{
    const struct slice copy = slice_copy(present);

    slice_clear(&timeline->present);
    timeline->present = copy;
}

int64_t timeline_advance(struct timeline *timeline, int64_t to_ns,
                         const struct gvl_holders *holders)
{
    const int64_t from_ns = timeline->charged_ns;
    struct slice wait = timeline->present;

    // The GVL may pass through many hands during one wait.
    for (int64_t seen_ns;
         wait.state == THREAD_GVL_WAIT &&
         (seen_ns = gvl_holders_next(holders, timeline->charged_ns, to_ns, &wait.other));) {
        timeline_change(timeline, &wait);
        charge(timeline, seen_ns);
    }
    charge(timeline, MAX(to_ns, from_ns));
    return timeline->charged_ns - from_ns;
}

void timeline_add_tick(struct timeline *timeline, struct raw_sample *raw)
{
    if ((int64_t)raw->time_ns >= timeline->start_ns)
        g_queue_push_tail(&timeline->raw_ticks, raw);
    else
        g_free(raw);
}

bool timeline_is_full(const struct timeline *timeline)
{
    return timeline->raw_ticks.length > MAX_RAW_TICKS || timeline->unsettled->len > MAX_SLICES;
}

static struct tick *tick_at(const struct timeline *timeline, guint index)
{
    return &g_array_index(timeline->ticks, struct tick, index);
}

static void place_ticks(const struct timeline *timeline)
{
    int64_t from_ns = timeline->settled_ns;
    int64_t cpu_ns = 0;
    guint next = timeline->has_old_tick;

    for (guint i = 0; i < timeline->unsettled->len; i++) {
        const struct slice *slice = &g_array_index(timeline->unsettled, struct slice, i);
        const int64_t running_ns = slice->state == THREAD_RUNNING ? slice->length_ns : 0;

        for (; next < timeline->ticks->len &&
               tick_at(timeline, next)->time_ns < from_ns + slice->length_ns;
             next++) {
            struct tick *tick = tick_at(timeline, next);
            tick->cpu_ns = cpu_ns + CLAMP(tick->time_ns - from_ns, 0, running_ns);
        }
        from_ns += slice->length_ns;
        cpu_ns += running_ns;
    }
    for (; next < timeline->ticks->len; next++)
        tick_at(timeline, next)->cpu_ns = cpu_ns;
}

// The stack at that CPU time, which holds up to `*until_ns`. `*index` follows the nearest tick.
static struct pooled_stack *stack_at(const struct timeline *timeline, int64_t cpu_ns, guint *index,
                                     int64_t *until_ns)
{
    const int64_t reach_ns = REACH_PERIODS * timeline->period_ns;

    *until_ns = INT64_MAX;
    if (!timeline->ticks->len)
        return NULL;
    for (; *index + 1 < timeline->ticks->len; ++*index) {
        const struct tick *pair = tick_at(timeline, *index);
        const int64_t middle_ns = (pair[0].cpu_ns + pair[1].cpu_ns) / 2;

        if (middle_ns > cpu_ns) {
            *until_ns = middle_ns;
            break;
        }
    }

    const struct tick *tick = tick_at(timeline, *index);
    const bool is_early = cpu_ns < tick->cpu_ns - reach_ns;
    if (cpu_ns >= tick->cpu_ns + reach_ns)
        return NULL;
    *until_ns = MIN(*until_ns, is_early ? tick->cpu_ns - reach_ns : tick->cpu_ns + reach_ns);
    return is_early ? NULL : tick->stack;
}

// Returns the CPU time that it has settled.
static int64_t settle_slices(const struct timeline *timeline)
{
    int64_t cpu_ns = 0;
    int64_t until_ns;
    guint index = 0;

    for (guint i = 0; i < timeline->unsettled->len; i++) {
        struct slice slice = g_array_index(timeline->unsettled, struct slice, i);
        const int64_t end_ns = cpu_ns + slice.length_ns;

        if (slice.state == THREAD_CPU_WAIT && !slice.stack)
            slice.stack = stack_at(timeline, cpu_ns, &index, &until_ns);
        if (slice.state != THREAD_RUNNING)
            slices_append(timeline->settled, &slice);
        for (; slice.state == THREAD_RUNNING && cpu_ns < end_ns; cpu_ns += slice.length_ns) {
            slice.stack = stack_at(timeline, cpu_ns, &index, &until_ns);
            slice.length_ns = MIN(until_ns, end_ns) - cpu_ns;
            slices_append(timeline->settled, &slice);
        }
    }
    return cpu_ns;
}

void timeline_settle(struct timeline *timeline, const struct stack_namer *namer)
{
    for (const struct raw_sample *raw; (raw = g_queue_peek_head(&timeline->raw_ticks));) {
        const struct tick tick = {(int64_t)raw->time_ns, .stack = stack_namer_name(namer, raw)};

        g_array_append_val(timeline->ticks, tick);
        g_free(g_queue_pop_head(&timeline->raw_ticks));
    }
    place_ticks(timeline);

    const int64_t cpu_ns = settle_slices(timeline);
    g_array_set_size(timeline->unsettled, 0);
    slices_bound(timeline->settled);
    timeline->settled_ns = timeline->charged_ns;
    if (!timeline->ticks->len)
        return;
    g_array_remove_range(timeline->ticks, 0, timeline->ticks->len - 1);
    tick_at(timeline, 0)->cpu_ns -= cpu_ns;
    timeline->has_old_tick = true;
}

// A request has hundreds of slices, and mostly one set of labels for each state.
struct latest_labels {
    const struct slice *slices[THREAD_BLOCKED + 2]; // by state, and one for all that are not known
    const struct labels *labels[THREAD_BLOCKED + 2];
};

// Borrowed.
static const struct labels *labels_of(const struct slice *slice, const struct labels *base,
                                      struct latest_labels *latest)
{
    const bool is_known = slice->state != STATE_NOT_KNOWN;
    const size_t at = is_known ? (size_t)slice->state : THREAD_BLOCKED + 1;

    if (latest->slices[at] && latest->slices[at]->other == slice->other)
        return latest->labels[at];

    g_autoptr(const_labels) labels =
        labels_with(base, "state", is_known ? thread_state_name(slice->state) : NULL);
    labels_unref(latest->labels[at]);
    latest->slices[at] = slice;
    latest->labels[at] =
        labels_with(labels, slice->state == THREAD_GVL_WAIT ? "gvl_holder" : "peer", slice->other);
    return latest->labels[at];
}

static void add_in_state(struct profile *profile, struct sample sample, enum thread_state state)
{
    const struct frame *leaf = thread_state_leaf(state);
    g_autofree const struct frame **frames =
        leaf ? frames_under(leaf, sample.frames, sample.depth++) : NULL;

    sample.frames = leaf ? frames : sample.frames;
    profile_add(profile, &sample);
    if (leaf)
        frame_unref(leaf);
}

struct profile *timeline_profile(const struct timeline *timeline, const struct sample *owner,
                                 int64_t epoch_ns)
{
    const struct frame *not_observed = frame_get_marker(FRAME_NOT_OBSERVED);
    const int64_t period_ns = timeline->period_ns;
    struct profile *profile =
        profile_new(&(struct profile_header){&profile_types[PROFILE_WALL], period_ns, epoch_ns,
                                             timeline->settled_ns - timeline->start_ns});
    struct sample sample = {.pid = owner->pid, .tid = owner->tid};
    struct latest_labels latest = {0};

    profile_keep_timeline(profile);
    for (guint i = 0; i < timeline->settled->len; i++) {
        const struct slice *slice = &g_array_index(timeline->settled, struct slice, i);
        const int64_t to_ns = sample.time_ns + slice->length_ns;

        sample.count = to_ns / period_ns - sample.time_ns / period_ns;
        sample.weight = slice->length_ns;
        sample.labels = labels_of(slice, owner->labels, &latest);
        sample.depth = slice->stack ? slice->stack->depth : 1;
        sample.frames = slice->stack ? slice->stack->frames : &not_observed;
        add_in_state(profile, sample, slice->state);
        sample.time_ns = to_ns;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(latest.labels); i++)
        labels_unref(latest.labels[i]);
    frame_unref(not_observed);
    return profile;
}
