// Requires: a sample for each as it ends, with the time that was not spent in those inside it.
//
// One that ends by an exception or a `throw` may fire no probe. A later hit on its fiber shows that
// it is over, and it is taken to have ended at its last sign of life.
//
// What overspends the budget is a loop that requires a feature again and again, and looks
// (probes/looks.h) are a fair sample of that. A real load happens once and stands for no other, so
// those that the looks miss are only counted, by $LOADED_FEATURES.
#include "ruby/features.h"
#include "sampler/probes/estimator.h"
#include "sampler/probes/progress.h"

#define MAX_FIBERS  1024
#define MAX_NESTING 512

struct load {
    struct loads *all;
    struct load *outer;
    uint32_t nesting;
    uint64_t frame;
    struct held *stack; // Ruby's own
    struct held *shown; // with a frame for this load and for each around it
    int64_t began_ns;
    int64_t seen_ns;
    int64_t inner_ns;
    uint64_t features; // in $LOADED_FEATURES, when it was last seen
};

struct loads {
    GHashTable *innermost; // by fiber
    struct estimator repeats;
    uint64_t features; // in $LOADED_FEATURES at the last reading
    int64_t missed;    // below 0 while loads that were seen are yet to be read there
};

static void emit(struct load *load, const struct feed *feed, bool has_loaded)
{
    const int64_t own_ns = MAX(load->seen_ns - load->began_ns - load->inner_ns, 0);

    load->all->missed -= has_loaded;
    if (has_loaded || !feed->look)
        feed_emit(feed, load->shown, load->seen_ns, has_loaded, own_ns);
    else
        estimator_add(&load->all->repeats, feed,
                      (struct observation){.held = g_steal_pointer(&load->shown),
                                           .time_ns = load->seen_ns,
                                           .weight = (double)own_ns});
}

// Returns the one around it.
static struct load *finish(struct load *load, const struct feed *feed, bool has_loaded)
{
    struct load *outer = load->outer;
    const int64_t length_ns = load->seen_ns - load->began_ns;

    if (feed)
        emit(load, feed, has_loaded);
    if (outer) {
        outer->inner_ns += length_ns;
        outer->seen_ns = load->seen_ns;
        outer->features = load->features;
    }
    held_free(load->stack);
    held_free(load->shown);
    g_free(load);
    return outer;
}

static gboolean abandon(void *fiber G_GNUC_UNUSED, void *innermost, void *feed)
{
    for (struct load *load = innermost; load;)
        load = finish(load, feed, false);
    return TRUE;
}

static bool encloses(const struct load *load, const struct raw_event *event,
                     const struct sample *sample)
{
    const struct held *stack = load->stack;

    if (load->frame <= event->frame || stack->depth > sample->depth)
        return false;
    for (uint32_t i = 1; i <= stack->depth; i++) {
        if (stack->frames[stack->depth - i] != sample->frames[sample->depth - i])
            return false;
    }
    return true;
}

static struct held *show(const struct load *outer, const struct sample *sample, const char *feature)
{
    g_autofree char *name = g_strdup_printf(FRAME_REQUIRE "%s)", feature);
    const struct frame *leaf = frame_get_marker(name);
    const uint32_t own = sample->depth - (outer ? outer->stack->depth : 0);
    struct sample nested = *sample;

    nested.depth = own + (outer ? outer->shown->depth : 0);
    g_autofree const struct frame **frames = g_new(const struct frame *, nested.depth);
    for (uint32_t i = 0; i < nested.depth; i++)
        frames[i] = i < own ? sample->frames[i] : outer->shown->frames[i - own];
    nested.frames = frames;

    struct held *shown = held_new(&nested, leaf);
    frame_unref(leaf);
    held_set_label(shown, "feature", feature);
    return shown;
}

static struct load *begin(struct loads *all, struct load *outer, const struct feed *feed,
                          const struct raw_event *event, const struct raw_sample *raw)
{
    const struct sample sample = feed_name(feed, raw);

    while (outer && (!encloses(outer, event, &sample) || outer->nesting == MAX_NESTING))
        outer = finish(outer, feed, false);

    g_autofree char *feature = g_utf8_make_valid(event->name[0] ? event->name : FRAME_UNKNOWN, -1);
    struct load *load = g_new(struct load, 1);
    *load = (struct load){
        .all = all,
        .outer = outer,
        .nesting = outer ? outer->nesting + 1 : 0,
        .frame = event->frame,
        .stack = held_new(&sample, NULL),
        .shown = show(outer, &sample, feature),
        .began_ns = sample.time_ns,
        .seen_ns = sample.time_ns,
        .features = event->value,
    };
    return load;
}

static struct load *end(struct load *load, const struct feed *feed, const struct raw_event *event,
                        int64_t time_ns)
{
    while (load && load->frame < event->frame)
        load = finish(load, feed, false);
    if (!load || load->frame != event->frame)
        return load;

    // The USDT probe has no result, so $LOADED_FEATURES tells, if it was found.
    const bool has_loaded = event->site == SITE_REQUIRE_RESULT
                                ? event->value == 1
                                : !event->value || event->value > load->features;
    load->seen_ns = time_ns;
    load->features = event->value;
    return finish(load, feed, has_loaded);
}

static struct load *note_raise(struct load *load, const struct feed *feed,
                               const struct raw_event *event, const struct raw_sample *raw)
{
    const struct sample sample = feed_name(feed, raw);

    while (load && !encloses(load, event, &sample))
        load = finish(load, feed, false);
    if (load)
        load->seen_ns = sample.time_ns;
    return load;
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    struct loads *loads = state;
    void *fiber = GSIZE_TO_POINTER(event->context);
    struct load *load = g_hash_table_lookup(loads->innermost, fiber);

    if (event->site == SITE_REQUIRE || event->site == SITE_REQUIRE_NAMED)
        load = begin(loads, load, feed, event, raw);
    else if (event->site == SITE_REQUIRE_END || event->site == SITE_REQUIRE_RESULT)
        load = end(load, feed, event, (int64_t)raw->time_ns);
    else if (load && event->weight)
        load = note_raise(load, feed, event, raw);

    g_hash_table_remove(loads->innermost, fiber);
    if (g_hash_table_size(loads->innermost) >= MAX_FIBERS)
        g_hash_table_foreach_remove(loads->innermost, abandon, (void *)feed);
    if (load)
        g_hash_table_insert(loads->innermost, fiber, load);
}

// Features that a program adds by other means are no loads, so only gaps in the probes count.
static void count_missed(struct loads *loads, const struct feed *feed,
                         const struct reading *reading)
{
    const uint64_t features = ruby_count_features(&feed->target->ruby, feed->slot->loaded_features);

    loads->missed += progress_take(&loads->features, features);
    if (loads->missed > 0 && reading->was_intermittent)
        feed_emit_unobserved(feed, reading->since_ns, loads->missed, 0);
    loads->missed = reading->is_overtaken ? MIN(loads->missed, 0) : 0;
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct loads *loads = state;

    if (!loads->innermost)
        loads->innermost = g_hash_table_new(NULL, NULL);
    if (reading->is_first)
        feed->slot->loaded_features = ruby_find_loaded_features(&feed->target->ruby);
    if (!reading->counters || reading->was_paused)
        g_hash_table_foreach_remove(loads->innermost, abandon, (void *)feed);
    if (reading->counters)
        count_missed(loads, feed, reading);
    estimator_poll(&loads->repeats, feed, reading, TOTAL_UNKNOWN);
}

static void clear(void *state)
{
    struct loads *loads = state;

    estimator_clear(&loads->repeats);
    g_hash_table_foreach_remove(loads->innermost, abandon, NULL);
    g_hash_table_unref(loads->innermost);
}

const struct tracker_class load_tracker = {
    .size = sizeof(struct loads), .take = take, .poll = poll, .clear = clear};
