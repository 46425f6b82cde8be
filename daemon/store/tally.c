#include "store/tally.h"

#include <math.h>
#include <string.h>

#include "base/memory_budget.h"
#include "profile/thinning.h"
#include "store/label_groups.h"

#define MAX_LABEL_SETS    30000
#define BYTES_A_LABEL_SET 1024 // on average, at the most
#define MAX_TEXT          (32 << 20)
#define MEMORY_SHARE      0.45 // of --max-memory
#define CHECK_INTERVAL    4096 // rows
#define NODE_SIZE         32   // each with its part of an index
#define ROW_SIZE          60
#define FRAME_SIZE        96
#define FUNCTION_OVERHEAD 128
// Of the limits, after thinning.
#define THINNED_FULLNESS     0.5
#define MAX_THINNED_FULLNESS 0.8
// Any sum of the values, and the difference of two sums, then fits in 64 bits.
#define MAX_MAGNITUDE 0x1p61

struct tally {
    struct tally_rules rules;
    struct stack_tree *stacks;
    struct row_table rows;
    struct label_groups *groups;
    GHashTable *named; // a set of the frames and functions in `stacks`
    size_t text;
    double magnitude;
    bool has_overflowed; // by no one part's fault
    bool is_thinned;
    struct memory_claim claim;

    // Of the part at hand.
    bool is_base;
    int64_t part_memory;
    double part_magnitude;
    uint32_t row_count;
    uint32_t known_depth; // of `nodes`, which is the stack of the row before
    uint32_t nodes[STACK_PATH_MAX_DEPTH + 1];
};

struct tally_limits tally_default_limits(void)
{
    const double scale = memory_budget_scale();

    return (struct tally_limits){
        .nodes = (uint32_t)(scale * PROFILE_MAX_NODES),
        .rows = (uint32_t)(scale * PROFILE_MAX_ROWS),
        .thinned_rows = (uint32_t)(scale * PROFILE_MAX_ROWS),
        .label_sets = (uint32_t)(scale * MAX_LABEL_SETS),
        .text = (uint32_t)(scale * MAX_TEXT),
        .bytes = (int64_t)(MEMORY_SHARE * (double)memory_budget_limit()),
    };
}

void tally_free(struct tally *tally)
{
    if (!tally)
        return;
    stack_tree_free(tally->stacks);
    row_table_clear(&tally->rows);
    label_groups_free(tally->groups);
    g_hash_table_unref(tally->named);
    memory_claim_clear(&tally->claim);
    g_free(tally);
}

static bool has_too_many_groups(const struct tally *tally)
{
    return label_groups_count(tally->groups) > tally->rules.limits.label_sets ||
           label_groups_memory(tally->groups) >
               (size_t)tally->rules.limits.label_sets * BYTES_A_LABEL_SET;
}

static uint32_t group_of(void *data, const struct labels *labels)
{
    struct tally *tally = data;
    const uint32_t number = label_groups_add(tally->groups, labels, tally->is_base);

    while (has_too_many_groups(tally) &&
           label_groups_give_up(tally->groups, LABELS_NONE, &tally->rows))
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
    const uint32_t known = stack_tree_size(tally->stacks);

    for (uint32_t depth = MIN(path->unchanged, tally->known_depth) + 1; depth <= path->depth;
         depth++) {
        tally->nodes[depth] =
            stack_tree_push(tally->stacks, tally->nodes[depth - 1], path->frames[depth]);
        if (tally->nodes[depth] >= known)
            count_text(tally, path->frames[depth]);
    }
    tally->known_depth = path->depth;
    return tally->nodes[path->depth];
}

// 1 at the nearest limit.
static double fullness(const struct tally *tally)
{
    const struct tally_limits *limits = &tally->rules.limits;
    const double nodes = stack_tree_size(tally->stacks);
    const double rows = tally->rows.size;
    const double bytes = nodes * (NODE_SIZE + limits->bytes_to_write_node) +
                         rows * (ROW_SIZE + limits->bytes_to_write_row);

    return fmax(fmax(nodes / limits->nodes,
                     rows / (tally->is_thinned ? limits->thinned_rows : limits->rows)),
                fmax((double)tally->text / limits->text, bytes / (double)limits->bytes));
}

static void thin(struct tally *tally)
{
    thinning_apply(tally->stacks, &tally->rows,
                   (uint32_t)(tally->rows.size * THINNED_FULLNESS / fullness(tally)));
    tally->known_depth = 0;
    tally->text = 0;
    g_hash_table_remove_all(tally->named);

    const struct stack_node *nodes = stack_tree_nodes(tally->stacks);
    for (uint32_t id = 1; id < stack_tree_size(tally->stacks); id++)
        count_text(tally, nodes[id].frame);
}

static void make_room(struct tally *tally)
{
    while (tally->rows.size > tally->rules.comfortable_rows &&
           label_groups_give_up(tally->groups, tally->rules.needed_level, &tally->rows))
        continue;
    if (fullness(tally) <= 1)
        return;
    tally->is_thinned = true;
    for (bool has_gained = true; has_gained && fullness(tally) > MAX_THINNED_FULLNESS;) {
        const uint32_t before = tally->rows.size;

        thin(tally);
        // Each set of labels keeps a row.
        has_gained = tally->rows.size < before ||
                     label_groups_give_up(tally->groups, LABELS_NONE, &tally->rows);
    }
}

static bool check(struct tally *tally, GError **error)
{
    make_room(tally);

    const int64_t bytes =
        tally->part_memory + thinning_memory(tally->stacks, &tally->rows) +
        (int64_t)(row_table_memory(&tally->rows) + label_groups_memory(tally->groups) +
                  tally->text + stack_tree_memory(tally->stacks));
    if (tally->rules.is_never_refused)
        memory_claim_force(&tally->claim, bytes);
    return cancel_check(tally->rules.cancel, error) &&
           memory_claim_resize(&tally->claim, bytes, error);
}

// A part is at fault only if it is too large by itself. The wall time of a few thousand threads
// passes the limit within a week, in files that are all sound.
static bool add_magnitude(struct tally *tally, const struct profile_row *row, GError **error)
{
    const double size = fabs((double)row->weight) + fabs((double)row->count);

    if (tally->part_magnitude + size > MAX_MAGNITUDE) {
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED,
                            "its values are too large to add up");
        return false;
    }
    if (tally->magnitude + size > MAX_MAGNITUDE) {
        tally->has_overflowed = true;
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                            "the values are too large to add up; ask for a shorter time or fewer "
                            "processes");
        return false;
    }
    tally->part_magnitude += size;
    tally->magnitude += size;
    return true;
}

static bool take(void *data, const struct stack_path *path, uint32_t group,
                 const struct profile_row *given, GError **error)
{
    struct tally *tally = data;
    const uint32_t nodes = stack_tree_size(tally->stacks);

    if (!add_magnitude(tally, given, error))
        return false;

    const struct profile_row row = {
        .stack = find_stack(tally, path),
        .is_estimate = given->is_estimate,
        .labels = label_groups_get(tally->groups, group),
        .count = tally->is_base ? -given->count : given->count,
        .weight = tally->is_base ? -given->weight : given->weight,
        .observations = given->observations,
    };
    row_table_add(&tally->rows, row.stack, &row);

    // One deep stack can take as much as thousands of rows.
    const bool has_grown =
        nodes / CHECK_INTERVAL != stack_tree_size(tally->stacks) / CHECK_INTERVAL ||
        tally->text > tally->rules.limits.text;
    return (++tally->row_count % CHECK_INTERVAL && !has_grown) || check(tally, error);
}

static bool add_part(struct tally *tally, struct part *part, GError **error)
{
    const struct tally_rules *rules = &tally->rules;
    const struct part_table *table =
        part_table_for(part, MIN(tally_level(tally), rules->needed_level));
    const struct label_filter *filter =
        part->is_base && rules->base_filter ? rules->base_filter : rules->filter;
    const struct row_sink sink = {filter, part->is_base ? NULL : rules->miss, group_of, take,
                                  tally};
    GError *failure = NULL;

    tally->is_base = part->is_base;
    tally->part_magnitude = 0;
    tally->is_thinned |= table->is_thinned;
    tally->part_memory = part_memory(part, table);
    if (!check(tally, error))
        return false;
    part_read(part, table, &sink, rules->cancel, &failure);
    tally->part_memory = 0;

    const bool may_go_on = !failure || (failure->code != ERROR_CANCELLED &&
                                        failure->code != ERROR_NO_ROOM && !tally->has_overflowed);
    if (failure)
        g_propagate_error(may_go_on ? &part->fault : error, failure);
    return may_go_on;
}

// What one part lacks, or has too many rows for, goes from all.
static enum label_level first_level(const GPtrArray *parts, const struct tally_rules *rules)
{
    enum label_level level = rules->level;

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];
        const bool is_unwieldy =
            part->detail.is_thinned || part->detail.row_count > rules->comfortable_rows;

        level = MAX(level, part->detail.level);
        if (is_unwieldy && part->summary.level <= rules->needed_level)
            level = MAX(level, part->summary.level);
    }
    return level;
}

struct tally *tally_make(const GPtrArray *parts, const struct tally_rules *rules, GError **error)
{
    g_autoptr(tally_t) tally = g_new0(struct tally, 1);

    tally->rules = *rules;
    tally->stacks = stack_tree_new();
    tally->groups = label_groups_new(first_level(parts, rules));
    tally->named = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < parts->len; i++) {
        struct part *part = parts->pdata[i];

        if (!part->fault && !add_part(tally, part, error))
            return NULL;
    }
    return check(tally, error) ? g_steal_pointer(&tally) : NULL;
}

enum label_level tally_level(const struct tally *tally)
{
    return label_groups_level(tally->groups);
}

bool tally_is_thinned(const struct tally *tally)
{
    return tally->is_thinned;
}

struct stack_tree *tally_stacks(const struct tally *tally)
{
    return tally->stacks;
}

const struct row_table *tally_rows(const struct tally *tally)
{
    return &tally->rows;
}

void tally_move_stacks_to(struct tally *tally, struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(tally->stacks);
    g_autofree uint32_t *ids = g_new0(uint32_t, stack_tree_size(tally->stacks));

    for (uint32_t id = 1; id < stack_tree_size(tally->stacks); id++)
        ids[id] = stack_tree_push(stacks, ids[nodes[id].parent], nodes[id].frame);
    row_table_restack(&tally->rows, ids);
    g_clear_pointer(&tally->stacks, stack_tree_free);
}

void tally_move_to(struct tally *tally, struct profile *profile)
{
    profile_adopt(profile, g_steal_pointer(&tally->stacks), &tally->rows);
}
