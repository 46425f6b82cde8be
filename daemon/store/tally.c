#include "store/tally.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHECK_INTERVAL    4096 // rows
#define FRAME_SIZE        96
#define FUNCTION_OVERHEAD 128
#define GROUP_OVERHEAD    192
#define BYTES_A_LABEL_SET 1024 // on average, at the most
// Any sum of the values, and the difference of two sums, then fits in 64 bits.
#define MAX_MAGNITUDE 0x1p61

// Rows with the same labels.
struct group {
    const struct labels *labels; // NULL once it has been joined to another
    uint32_t joined_to;          // its own number until then
    struct profile_row pool;     // with the stack that has been drawn so far
    int64_t pool_weight;         // without signs
    bool is_pool_open;
    bool is_pool_mixed;
};

struct tally {
    struct tally_rules rules;
    struct stack_tree *stacks;
    bool owns_stacks;
    struct row_table rows;
    GArray *groups;
    GHashTable *group_numbers; // by labels, plus 1
    size_t group_bytes;
    guint hopeless_groups; // with so many, no level that was allowed had fewer
    GHashTable *named;     // a set of the frames and functions in `stacks`
    size_t text;
    double weight;
    double magnitude;
    bool has_met_limit;
    struct memory_claim claim;
    GRand *random;
    const struct frame *truncated;

    // Of the part at hand.
    bool is_base;
    int64_t part_memory;
    uint32_t row_count;
    uint32_t cut_depth; // where the stack of the row before was cut short; 0 if it was not
    uint32_t nodes[STACK_PATH_MAX_DEPTH + 1];
};

static struct group *group_at(const struct tally *tally, uint32_t number)
{
    return &g_array_index(tally->groups, struct group, number);
}

static void group_clear(void *group)
{
    labels_unref(((struct group *)group)->labels);
}

struct tally *tally_new(const struct tally_rules *rules, struct stack_tree *stacks)
{
    struct tally *tally = g_new0(struct tally, 1);

    tally->rules = *rules;
    tally->stacks = stacks ? stacks : stack_tree_new();
    tally->owns_stacks = !stacks;
    tally->groups = g_array_new(FALSE, FALSE, sizeof(struct group));
    g_array_set_clear_func(tally->groups, group_clear);
    tally->group_numbers = g_hash_table_new(NULL, NULL);
    tally->named = g_hash_table_new(NULL, NULL);
    tally->random = g_rand_new_with_seed(g_random_int());
    tally->truncated = frame_get_marker(FRAME_TRUNCATED);
    return tally;
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    if (tally->owns_stacks)
        stack_tree_free(tally->stacks);
    row_table_clear(&tally->rows);
    g_array_unref(tally->groups);
    g_hash_table_unref(tally->group_numbers);
    g_hash_table_unref(tally->named);
    g_rand_free(tally->random);
    frame_unref(tally->truncated);
    memory_claim_clear(&tally->claim);
    g_free(tally);
}

static void empty_pool(struct tally *tally, struct group *group)
{
    struct profile_row *pool = &group->pool;

    if (group->is_pool_mixed) {
        pool->is_estimate = true;
        pool->observations = 1;
    }
    if (group->is_pool_open)
        row_table_add(&tally->rows, pool->stack, pool);
    group->is_pool_open = group->is_pool_mixed = false;
    group->pool_weight = 0;
}

static void empty_pools(struct tally *tally)
{
    for (guint i = 0; i < tally->groups->len; i++)
        empty_pool(tally, group_at(tally, i));
}

// Each stack gets its own weight on average, and the group its exact total.
static void add_to_pool(struct tally *tally, struct group *group, const struct profile_row *row)
{
    struct profile_row *pool = &group->pool;

    group->pool_weight += llabs(row->weight);
    if (!group->is_pool_open) {
        *pool = *row;
        group->is_pool_open = true;
    } else {
        group->is_pool_mixed |= pool->stack != row->stack || pool->is_estimate != row->is_estimate;
        if (g_rand_double(tally->random) * (double)group->pool_weight < (double)llabs(row->weight))
            pool->stack = row->stack;
        pool->count += row->count;
        pool->weight += row->weight;
        pool->observations += row->observations;
    }
    if (group->pool_weight >= tally->rules.pool_weight)
        empty_pool(tally, group);
}

static size_t size_of_group(const struct labels *labels)
{
    size_t size = GROUP_OVERHEAD;

    for (size_t i = 0; i < labels->count; i++)
        size += sizeof(struct label) + strlen(labels->items[i].key) +
                strlen(labels->items[i].value) + 2;
    return size;
}

// The number of the group that has these labels, which is `number` if they are new.
static uint32_t enlist(struct tally *tally, const struct labels *labels, uint32_t number)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(tally->group_numbers, labels));

    if (known)
        return known - 1;
    g_hash_table_insert(tally->group_numbers, (void *)labels, GUINT_TO_POINTER(number + 1));
    tally->group_bytes += size_of_group(labels);
    group_at(tally, number)->labels = labels_ref(labels);
    return number;
}

// From each group's labels to what that level leaves of them.
static GHashTable *reduce_all(const struct tally *tally, enum label_level level)
{
    GHashTable *reduced = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)labels_unref);

    for (guint i = 0; i < tally->groups->len; i++) {
        const struct labels *labels = group_at(tally, i)->labels;

        if (labels)
            g_hash_table_insert(reduced, (void *)labels, (void *)label_level_apply(level, labels));
    }
    return reduced;
}

static bool joins_any(GHashTable *reduced)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GHashTableIter each;

    g_hash_table_iter_init(&each, reduced);
    for (void *labels; g_hash_table_iter_next(&each, NULL, &labels);) {
        if (!g_hash_table_add(seen, labels))
            return true;
    }
    return false;
}

static void relabel(struct tally *tally, GHashTable *reduced)
{
    empty_pools(tally);
    row_table_relabel(&tally->rows, reduced);
    g_hash_table_remove_all(tally->group_numbers);
    tally->group_bytes = 0;
    for (guint i = 0; i < tally->groups->len; i++) {
        struct group *group = group_at(tally, i);
        g_autoptr(const_labels) old = g_steal_pointer(&group->labels);

        group->joined_to = old ? enlist(tally, g_hash_table_lookup(reduced, old), i)
                               : group_at(tally, group->joined_to)->joined_to;
    }
}

// Goes to the next level that joins any groups, if there is one up to `last`.
static bool give_up_labels(struct tally *tally, enum label_level last)
{
    for (enum label_level level = tally->rules.level + 1; level <= last; level++) {
        g_autoptr(GHashTable) reduced = reduce_all(tally, level);

        if (joins_any(reduced)) {
            tally->rules.level = level;
            relabel(tally, reduced);
            return true;
        }
    }
    return false;
}

static bool has_too_many_groups(const struct tally *tally)
{
    return g_hash_table_size(tally->group_numbers) > tally->rules.limits.label_sets ||
           tally->group_bytes > (size_t)tally->rules.limits.label_sets * BYTES_A_LABEL_SET;
}

static uint32_t group_of(void *data, const struct labels *given)
{
    struct tally *tally = data;
    g_autoptr(const_labels) reduced = label_level_apply(tally->rules.level, given);
    g_autoptr(const_labels) of_base =
        tally->is_base ? labels_with(reduced, PROFILE_BASE_LABEL, "true") : NULL;
    const struct labels *labels = of_base ? of_base : reduced;
    const uint32_t fresh = tally->groups->len;

    if (!g_hash_table_contains(tally->group_numbers, labels))
        g_array_append_vals(tally->groups, &(struct group){.joined_to = fresh}, 1);

    const uint32_t number = enlist(tally, labels, fresh);
    while (has_too_many_groups(tally) && give_up_labels(tally, LABELS_NONE))
        continue;
    return number;
}

static void count_text(struct tally *tally, const struct frame *frame)
{
    if (!g_hash_table_add(tally->named, (void *)frame))
        return;
    tally->text += FRAME_SIZE;
    if (g_hash_table_add(tally->named, (void *)frame->function))
        tally->text +=
            strlen(frame->function->name) + strlen(frame->function->file) + FUNCTION_OVERHEAD;
}

static uint32_t find_stack(struct tally *tally, const struct stack_path *path)
{
    const struct tally_rules *rules = &tally->rules;
    const uint32_t known = stack_tree_size(tally->stacks);

    if (tally->cut_depth > path->unchanged)
        tally->cut_depth = 0;
    for (uint32_t depth = path->unchanged + 1; depth <= path->depth && !tally->cut_depth; depth++) {
        const struct frame *frame = path->frames[depth];

        if (rules->weights &&
            stack_weights_find(rules->weights, depth, frame) < rules->least_weight) {
            tally->cut_depth = depth;
            frame = tally->truncated;
        }
        tally->nodes[depth] = stack_tree_push(tally->stacks, tally->nodes[depth - 1], frame);
        if (tally->nodes[depth] >= known)
            count_text(tally, frame);
    }
    return tally->nodes[tally->cut_depth ? tally->cut_depth : path->depth];
}

static bool is_past_limit(const struct tally *tally)
{
    const struct tally_limits *limits = &tally->rules.limits;

    return tally->rows.size > limits->rows || tally->text > limits->text ||
           (tally->owns_stacks && stack_tree_size(tally->stacks) > limits->nodes);
}

static void make_room(struct tally *tally)
{
    while (tally->rows.size > tally->rules.comfortable_rows &&
           tally->groups->len != tally->hopeless_groups) {
        if (!give_up_labels(tally, tally->rules.needed_level))
            tally->hopeless_groups = tally->groups->len;
    }
}

static bool check(struct tally *tally, GError **error)
{
    const struct tally_rules *rules = &tally->rules;

    make_room(tally);
    tally->has_met_limit = is_past_limit(tally);
    if (tally->has_met_limit) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_NO_ROOM, "there are too many stacks");
        return false;
    }

    const int64_t bytes =
        tally->part_memory +
        (int64_t)(row_table_memory(&tally->rows) + tally->group_bytes + tally->text +
                  (tally->owns_stacks ? stack_tree_memory(tally->stacks) : 0));
    if (rules->is_never_refused)
        memory_claim_force(&tally->claim, bytes);
    return cancel_check(rules->cancel, error) && memory_claim_resize(&tally->claim, bytes, error);
}

static bool take(void *data, const struct stack_path *path, uint32_t number,
                 const struct profile_row *given, GError **error)
{
    struct tally *tally = data;
    const double weight = fabs((double)given->weight);
    const double magnitude = tally->magnitude + weight + fabs((double)given->count);

    if (magnitude > MAX_MAGNITUDE) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED,
                            "its values are too large to add up");
        return false;
    }
    tally->magnitude = magnitude;
    tally->weight += weight;

    struct group *group = group_at(tally, group_at(tally, number)->joined_to);
    const struct profile_row row = {
        .stack = find_stack(tally, path),
        .is_estimate = given->is_estimate,
        .labels = group->labels,
        .count = tally->is_base ? -given->count : given->count,
        .weight = tally->is_base ? -given->weight : given->weight,
        .observations = given->observations,
    };
    if (llabs(row.weight) < tally->rules.pool_weight)
        add_to_pool(tally, group, &row);
    else
        row_table_add(&tally->rows, row.stack, &row);
    return (++tally->row_count % CHECK_INTERVAL && !is_past_limit(tally)) || check(tally, error);
}

static bool add_part(struct tally *tally, struct part *part, GError **error)
{
    const struct tally_rules *rules = &tally->rules;
    const struct part_table *table = part_table_for(part, MIN(rules->level, rules->needed_level));
    const struct row_sink sink = {rules->filter, part->is_base ? NULL : rules->miss, group_of, take,
                                  tally};
    g_autoptr(GError) failure = NULL;

    tally->is_base = part->is_base;
    tally->part_memory = part_memory(part, table);
    if (!check(tally, error))
        return false;
    part_read(part, table, &sink, rules->cancel, &failure);
    if (rules->weights)
        stack_weights_end_part(rules->weights);
    tally->part_memory = 0;
    return part_accept_fault(part, g_steal_pointer(&failure), error);
}

bool tally_add(struct tally *tally, const GPtrArray *parts, GError **error)
{
    for (guint i = 0; i < parts->len; i++) {
        struct part *part = parts->pdata[i];

        if (!part->fault && !add_part(tally, part, error))
            return false;
    }
    empty_pools(tally);
    return check(tally, error);
}

bool tally_has_met_limit(const struct tally *tally)
{
    return tally->has_met_limit;
}

enum label_level tally_level(const struct tally *tally)
{
    return tally->rules.level;
}

struct stack_tree *tally_stacks(const struct tally *tally)
{
    return tally->stacks;
}

const struct row_table *tally_rows(const struct tally *tally)
{
    return &tally->rows;
}

double tally_weight(const struct tally *tally)
{
    return tally->weight;
}

void tally_move_to(struct tally *tally, struct profile *profile)
{
    profile_adopt(profile, g_steal_pointer(&tally->stacks), &tally->rows);
}
