#include "sampler/probes/retention.h"

#include <math.h>

#include "sampler/growth.h"
#include "sampler/probes/cycles.h"

#define TYPE (&profile_types[PROFILE_RETAINED])

#define MAX_WITNESSES (8 * CYCLES_RUN_LENGTH)
// Witnesses that are this much further in time than the nearest are of the same run.
#define RUN_NS (20 * NS_PER_MS)

#define UNTRIED                                                                                    \
    "objects from stacks that no collection has tried yet are left out; a longer window helps"
#define AWAITS_MAJOR                                                                               \
    "no major collection has tried some of the old objects, so any that died old still count"
#define MISSED                                                                                     \
    "collections came too fast to follow some objects; those that may live "                       \
    "are " FRAME_NOT_OBSERVED
#define MOVED "a compaction moved objects; those that may live are " FRAME_NOT_OBSERVED

struct kept {
    struct gain gain;
    struct survivor *survivor;
};

struct witness {
    uint32_t key;
    int64_t time_ns;
    struct survivor *survivor;
};

struct retention {
    struct survivors survivors;
    GArray *kept;
    GArray *witnesses; // oldest first
    struct growth growth;
    int64_t due_ns;
};

static void kept_clear(void *item)
{
    struct kept *kept = item;

    gain_clear(&kept->gain);
    survivor_unref(kept->survivor);
}

static void witness_clear(void *item)
{
    survivor_unref(((struct witness *)item)->survivor);
}

struct retention *retention_new(void)
{
    struct retention *retention = g_new0(struct retention, 1);

    retention->kept = g_array_new(FALSE, FALSE, sizeof(struct kept));
    g_array_set_clear_func(retention->kept, kept_clear);
    retention->witnesses = g_array_new(FALSE, FALSE, sizeof(struct witness));
    g_array_set_clear_func(retention->witnesses, witness_clear);
    return retention;
}

void retention_free(struct retention *retention)
{
    if (!retention)
        return;
    g_array_unref(retention->kept);
    g_array_unref(retention->witnesses);
    survivors_clear(&retention->survivors);
    growth_clear(&retention->growth);
    g_free(retention);
}

struct survivor *retention_follow(struct retention *retention, const struct held *held,
                                  const struct raw_event *event)
{
    struct survivor *survivor = survivors_add(
        &retention->survivors, event->fresh, held_hash_frames(held, held->depth), &event->counters);

    if (retention->survivors.is_behind)
        retention_hurry(retention);
    return survivor;
}

void retention_add_witness(struct retention *retention, const struct held *held, uint32_t pool,
                           struct survivor *survivor, int64_t time_ns)
{
    const struct witness witness = {cycles_key(held, pool), time_ns, survivor_ref(survivor)};

    if (retention->witnesses->len >= MAX_WITNESSES)
        g_array_remove_range(retention->witnesses, 0, CYCLES_RUN_LENGTH);
    g_array_append_val(retention->witnesses, witness);
}

struct survivor *retention_find_witness(const struct retention *retention, const struct held *held,
                                        uint32_t pool, int64_t time_ns)
{
    const uint32_t key = cycles_key(held, pool);
    const struct witness *all = (const struct witness *)retention->witnesses->data;
    struct survivor *chosen = NULL;
    int64_t nearest_ns = INT64_MAX;
    int32_t choices = 0;

    for (guint i = 0; i < retention->witnesses->len; i++) {
        if (all[i].key == key)
            nearest_ns = MIN(nearest_ns, ABS(all[i].time_ns - time_ns));
    }
    for (guint i = 0; i < retention->witnesses->len; i++) {
        if (all[i].key == key && ABS(all[i].time_ns - time_ns) - RUN_NS <= nearest_ns &&
            g_random_int_range(0, ++choices) == 0)
            chosen = all[i].survivor;
    }
    return chosen;
}

static struct kept *kept_at(const struct retention *retention, guint index)
{
    return &g_array_index(retention->kept, struct kept, index);
}

static void forget_dead(struct retention *retention)
{
    for (guint i = retention->kept->len; i-- > 0;) {
        const struct kept *kept = kept_at(retention, i);

        if (kept->survivor->fate != FATE_DEAD)
            continue;
        growth_release(&retention->growth, &kept->gain);
        g_array_remove_index_fast(retention->kept, i);
    }
}

// By bytes, so that the rare sample of a large object stays.
static void thin(struct retention *retention)
{
    double least = RUBY_SMALLEST_SLOT;

    forget_dead(retention);
    while (retention->kept->len > GROWTH_MAX_GAINS * 3 / 4) {
        least *= M_SQRT2;
        for (guint i = retention->kept->len; i-- > 0;) {
            struct kept *kept = kept_at(retention, i);
            const double size = (double)MAX(kept->survivor->size, RUBY_SMALLEST_SLOT);

            if (!gain_survives_thinning(&kept->gain, kept->gain.count * size, least))
                g_array_remove_index_fast(retention->kept, i);
        }
    }
}

void retention_add(struct retention *retention, const struct held *held, struct survivor *survivor,
                   int64_t time_ns, double objects)
{
    const struct sample sample = held_sample(held, time_ns);

    if (survivor->fate == FATE_DEAD)
        return;
    const struct kept kept = {gain_make(held_new(&sample, NULL), time_ns, objects, 0),
                              survivor_ref(survivor)};

    g_array_append_val(retention->kept, kept);
    if (retention->kept->len > GROWTH_MAX_GAINS)
        thin(retention);
}

void retention_hurry(struct retention *retention)
{
    retention->due_ns = 0;
}

int64_t retention_attend(struct retention *retention, const struct feed *feed, int64_t now_ns)
{
    const bool is_told = feed->gate->is_open && !feed->look && !feed->is_unattended;

    if (now_ns < retention->due_ns && (is_told || retention->due_ns != INT64_MAX))
        return retention->due_ns;

    const int64_t wait_ns = survivors_look(&retention->survivors, &feed->target->ruby, now_ns);
    const bool can_rest = wait_ns == INT64_MAX || (is_told && !retention->survivors.is_behind);
    retention->due_ns = can_rest ? INT64_MAX : now_ns + wait_ns;
    return retention->due_ns;
}

static bool is_lost(const struct survivor *survivor)
{
    return survivor->fate == FATE_MISSED || survivor->fate == FATE_MOVED;
}

// Sets its bytes, and takes the stack from one that was lost. Returns the share that counts.
static double appraise(const struct retention *retention, struct kept *kept,
                       const struct feed *feed, const GPtrArray *subscribers)
{
    const struct survivor *survivor = kept->survivor;
    const struct survival_outlook outlook =
        survival_outlook(&retention->survivors.rates, survivor->stack, survivor->stage);
    const uint64_t size = survivor->size ? survivor->size : outlook.usual_size;
    const char *note = outlook.is_untried ? UNTRIED : NULL;

    kept->gain.bytes = kept->gain.count * (double)MAX(size, RUBY_SMALLEST_SLOT);
    if (is_lost(survivor)) {
        struct held *held = kept->gain.held;

        for (uint32_t i = 0; i < held->depth; i++)
            frame_unref(held->frames[i]);
        held->frames[0] = frame_ref(feed->stack->markers[MARKER_NOT_OBSERVED]);
        held->depth = 1;
        note = survivor->fate == FATE_MOVED ? MOVED : MISSED;
    } else if (outlook.awaits_major) {
        note = AWAITS_MAJOR;
    }
    if (note && (outlook.share > 0 || outlook.is_untried))
        subscriptions_note(subscribers, TYPE, feed->process, note);
    return outlook.share;
}

void retention_report(struct retention *retention, const struct feed *feed, int64_t now_ns)
{
    g_autoptr(GPtrArray) histories = growth_subscribers(feed->subscriptions, TYPE, false);
    g_autoptr(GPtrArray) windows = growth_subscribers(feed->subscriptions, TYPE, true);

    forget_dead(retention);
    for (guint i = 0; histories->len > 0 && i < retention->kept->len; i++) {
        struct kept *kept = kept_at(retention, i);
        // History can wait for the collector's word, and need not go by a stack's past.
        const bool is_tried = kept->survivor->stage >= STAGE_OLD || is_lost(kept->survivor);

        if (is_tried && gain_is_ripe(&kept->gain, now_ns))
            growth_report(&retention->growth, &kept->gain,
                          appraise(retention, kept, feed, histories), histories, TYPE, now_ns);
        gain_shrink(&kept->gain, windows);
    }
}

void retention_measure(struct retention *retention, const struct feed *feed)
{
    struct survivors *survivors = &retention->survivors;

    survivors->is_final = true;
    survivors_look(survivors, &feed->target->ruby, clock_now_ns());
    survivors->is_final = false;
    // Until it has been judged, a slot may hold another object.
    for (guint i = 0; !survivors->is_behind && i < retention->kept->len; i++) {
        if (kept_at(retention, i)->gain.held)
            survivor_measure(kept_at(retention, i)->survivor, &feed->target->ruby);
    }
}

static bool is_in_any(const struct gain *gain, const GPtrArray *windows)
{
    for (guint i = 0; i < windows->len; i++) {
        const struct subscription *window = windows->pdata[i];

        if (gain->time_ns >= window->from_ns && gain->time_ns < window->to_ns)
            return true;
    }
    return false;
}

void retention_deliver(struct retention *retention, const struct feed *feed,
                       const GPtrArray *windows)
{
    forget_dead(retention);
    for (guint i = 0; i < retention->kept->len; i++) {
        struct kept *kept = kept_at(retention, i);

        if (kept->gain.held && is_in_any(&kept->gain, windows))
            gain_deliver(&kept->gain, appraise(retention, kept, feed, windows), windows, TYPE);
    }
}
