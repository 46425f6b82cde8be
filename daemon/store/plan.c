#include "store/plan.h"

#define HOUR_MS          INT64_C(3600000)
#define FINE_SHARES      5 // of a full disk, one is for each of the two fine grains
#define RENUMBERING_STEP INT64_C(1000000000) // centuries of windows

// How long after a merged file's end its parts stay; 0 if they do not go before it.
static const int64_t parts_kept_ms[GRAIN_COUNT] = {[GRAIN_5M] = HOUR_MS, [GRAIN_1H] = 24 * HOUR_MS};

static GArray *new_list(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct segment));
}

static const struct segment *at(const GArray *list, guint index)
{
    return &g_array_index(list, struct segment, index);
}

static GArray *sound_of_kind(const GArray *all, enum profile_kind kind)
{
    GArray *list = new_list();

    for (guint i = 0; i < all->len; i++) {
        if (at(all, i)->kind == kind && !at(all, i)->is_damaged)
            g_array_append_vals(list, at(all, i), 1);
    }
    return list;
}

// The index after all that the segment at `index` holds.
static guint skip_parts(const GArray *list, guint index)
{
    guint next = index + 1;

    while (next < list->len && at(list, next)->first <= at(list, index)->last)
        next++;
    return next;
}

// Parts are deleted from the first on, so with that one they are all there.
static bool has_parts(const GArray *list, guint index)
{
    return index + 1 < list->len && at(list, index + 1)->first == at(list, index)->first &&
           segment_contains(at(list, index), at(list, index + 1));
}

GArray *plan_reading(const GArray *all, enum profile_kind kind, int64_t from_ms, int64_t to_ms,
                     bool finest)
{
    g_autoptr(GArray) list = sound_of_kind(all, kind);
    GArray *plan = new_list();

    for (guint i = 0; i < list->len;) {
        const struct segment *segment = at(list, i);
        const bool touches = segment->to_ms > from_ms && segment->from_ms < to_ms;
        const bool is_inside = segment->from_ms >= from_ms && segment->to_ms <= to_ms;

        if (touches && (finest || !is_inside) && has_parts(list, i)) {
            i++;
            continue;
        }
        if (touches)
            g_array_append_vals(plan, segment, 1);
        i = skip_parts(list, i);
    }
    return plan;
}

// A run is complete once something of another period follows it.
GArray *plan_merge(const GArray *all, enum profile_kind kind, enum grain grain, int64_t after)
{
    g_autoptr(GArray) list = sound_of_kind(all, kind);
    const int64_t period_ms = grain_ms(grain + 1);
    GArray *run = new_list();

    for (guint i = 0; i < list->len; i = skip_parts(list, i)) {
        const struct segment *segment = at(list, i);

        if (run->len && segment->from_ms / period_ms != at(run, 0)->from_ms / period_ms)
            return run;
        if (segment->grain == grain && segment->first > after)
            g_array_append_vals(run, segment, 1);
        else
            g_array_set_size(run, 0);
    }
    return g_array_set_size(run, 0);
}

GArray *plan_conversion(const GArray *all, const struct segment *bound)
{
    GArray *plan = new_list();

    for (guint i = all->len; i > 0 && !plan->len; i--) {
        const struct segment *segment = at(all, i - 1);

        if (segment->is_v1 && segment->grain != GRAIN_10S && !segment->is_damaged &&
            (!bound || segment_compare(segment, bound) < 0))
            g_array_append_vals(plan, segment, 1);
    }
    return plan;
}

static bool shares_numbers(const struct segment *a, const struct segment *b)
{
    return a->kind == b->kind && a->first <= b->last && b->first <= a->last;
}

static bool spans(const struct segment *outer, const struct segment *inner)
{
    return outer->from_ms <= inner->from_ms && inner->to_ms <= outer->to_ms;
}

// Whether a file of version 2 has some of its numbers: for the same windows, or for others.
static bool has_peer(const GArray *all, const struct segment *old, bool of_same_windows)
{
    for (guint i = 0; i < all->len && at(all, i)->first <= old->last; i++) {
        const struct segment *ours = at(all, i);

        if (!ours->is_v1 && shares_numbers(old, ours) &&
            (spans(ours, old) || spans(old, ours)) == of_same_windows)
            return true;
    }
    return false;
}

GArray *plan_renumbering(const GArray *all, int64_t *offset)
{
    GArray *plan = new_list();
    int64_t from_ms = INT64_MAX;

    *offset = RENUMBERING_STEP;
    for (guint i = 0; i < all->len; i++) {
        if (!at(all, i)->is_v1)
            *offset = MAX(*offset, (at(all, i)->last / RENUMBERING_STEP + 1) * RENUMBERING_STEP);
    }
    for (guint i = 0; i < all->len; i++) {
        const struct segment *old = at(all, i);

        if (old->is_v1 &&
            (old->first >= *offset || (has_peer(all, old, false) && !has_peer(all, old, true))))
            from_ms = MIN(from_ms, old->from_ms);
    }
    for (guint i = 0; i < all->len; i++) {
        const struct segment *old = at(all, i);

        if (old->is_v1 && old->first < *offset && old->from_ms >= from_ms &&
            !has_peer(all, old, true))
            g_array_append_vals(plan, old, 1);
    }
    return plan;
}

GArray *plan_after(const GArray *all, int64_t number)
{
    int64_t through[PROFILE_TYPE_COUNT] = {0};
    GArray *plan = new_list();

    for (guint i = 0; i < all->len; i++) {
        const struct segment *segment = at(all, i);

        if (segment->first <= number)
            through[segment->kind] = MAX(through[segment->kind], segment->last);
        else if (segment->last > through[segment->kind])
            g_array_append_vals(plan, segment, 1);
    }
    return plan;
}

static void expire_parts(const GArray *list, int64_t now_ms, GHashTable *doomed)
{
    for (guint i = 0; i < list->len; i++) {
        if (!parts_kept_ms[at(list, i)->grain] ||
            at(list, i)->to_ms >= now_ms - parts_kept_ms[at(list, i)->grain])
            continue;
        for (guint part = i + 1, end = skip_parts(list, i); part < end; part++)
            g_hash_table_add(doomed, segment_name(at(list, part)));
    }
}

// A merged file that reaches past the limit goes early if its parts can stand in for it.
static void expire_wholes(const GArray *list, int64_t limit_ms, GHashTable *doomed)
{
    for (guint i = 0; i < list->len; i++) {
        if (at(list, i)->from_ms >= limit_ms || !has_parts(list, i))
            continue;
        g_autofree char *part = segment_name(at(list, i + 1));
        if (!g_hash_table_contains(doomed, part))
            g_hash_table_add(doomed, segment_name(at(list, i)));
    }
}

GArray *plan_expiry(const GArray *all, int64_t now_ms, int64_t retention_ms)
{
    g_autoptr(GHashTable) doomed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GArray *plan = new_list();

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        g_autoptr(GArray) list = sound_of_kind(all, kind);

        expire_parts(list, now_ms, doomed);
        expire_wholes(list, now_ms - retention_ms, doomed);
    }
    for (guint i = 0; i < all->len; i++) {
        g_autofree char *name = g_hash_table_size(doomed) ? segment_name(at(all, i)) : NULL;

        if (at(all, i)->to_ms <= now_ms - retention_ms ||
            (name && g_hash_table_contains(doomed, name)))
            g_array_append_vals(plan, at(all, i), 1);
    }
    return plan;
}

// Moves the parts of the merged file at `whole` from `left` to `plan`. Returns their bytes.
static int64_t evict_parts(GArray *left, guint whole, GArray *plan)
{
    int64_t bytes = 0;

    for (guint i = whole + 1; i < left->len && at(left, i)->first <= at(left, whole)->last;) {
        if (!segment_contains(at(left, whole), at(left, i))) {
            i++;
            continue;
        }
        bytes += at(left, i)->bytes;
        g_array_append_vals(plan, at(left, i), 1);
        g_array_remove_index(left, i);
    }
    return bytes;
}

// Of all grains, for GRAIN_COUNT.
static int64_t bytes_of(const GArray *list, enum grain grain)
{
    int64_t bytes = 0;

    for (guint i = 0; i < list->len; i++)
        bytes += grain == GRAIN_COUNT || at(list, i)->grain == grain ? at(list, i)->bytes : 0;
    return bytes;
}

GArray *plan_eviction(const GArray *all, int64_t max_bytes)
{
    g_autoptr(GArray) left = g_array_append_vals(new_list(), all->data, all->len);
    GArray *plan = new_list();
    int64_t bytes = bytes_of(all, GRAIN_COUNT);

    // On a busy host the fine copies of a day can be larger than all the hours of a week.
    for (enum grain grain = GRAIN_10S; grain < GRAIN_1H; grain++) {
        int64_t fine_bytes = bytes_of(left, grain);

        for (guint i = 0;
             i < left->len && bytes > max_bytes && fine_bytes > max_bytes / FINE_SHARES; i++) {
            if (at(left, i)->grain != grain + 1 || at(left, i)->is_damaged)
                continue;

            const int64_t freed = evict_parts(left, i, plan);
            bytes -= freed;
            if (freed)
                fine_bytes = bytes_of(left, grain);
        }
    }
    // A merged file goes before its parts, which then go one by one.
    for (guint i = 0; i < left->len && bytes > max_bytes; i++) {
        bytes -= at(left, i)->bytes;
        g_array_append_vals(plan, at(left, i), 1);
    }
    return plan;
}
