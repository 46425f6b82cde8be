#include "store/sum.h"

#define MAX_LABEL_SETS 30000
#define MAX_TEXT       (32 << 20)
// Of the nodes that did not fit. The others are for the new leaves, and the stacks that only seem
// heavy.
#define NEXT_TRY_SHARE 0.6

struct tally_limits sum_limits(double node_share)
{
    const double scale = MIN((double)memory_budget_limit() / (double)MEMORY_BUDGET_DEFAULT, 1);

    return (struct tally_limits){
        .nodes = (uint32_t)(scale * node_share * PROFILE_MAX_NODES),
        .rows = (uint32_t)(scale * PROFILE_MAX_ROWS),
        .label_sets = (uint32_t)(scale * MAX_LABEL_SETS),
        .text = (uint32_t)(scale * MAX_TEXT),
    };
}

void sum_clear(struct sum *sum)
{
    g_clear_pointer(&sum->tally, tally_free);
    g_clear_pointer(&sum->rules.weights, stack_weights_free);
    memory_claim_clear(&sum->claim);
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

static uint32_t any_group(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const struct labels *labels)
{
    return 0;
}

static bool weigh_row(void *data, const struct stack_path *path, G_GNUC_UNUSED uint32_t group,
                      const struct profile_row *row, G_GNUC_UNUSED GError **error)
{
    stack_weights_add(data, path, row->weight);
    return true;
}

static bool claim(struct sum *sum, int64_t more, GError **error)
{
    const int64_t bytes = stack_weights_memory(sum->rules.weights) + more;

    if (sum->rules.is_never_refused)
        memory_claim_force(&sum->claim, bytes);
    return memory_claim_resize(&sum->claim, bytes, error);
}

static bool weigh_all(struct sum *sum, const GPtrArray *parts, GError **error)
{
    struct tally_rules *rules = &sum->rules;

    rules->weights = stack_weights_new(rules->limits.nodes);

    const struct row_sink sink = {rules->filter, NULL, any_group, weigh_row, rules->weights};
    for (guint i = 0; i < parts->len; i++) {
        struct part *part = parts->pdata[i];
        const struct part_table *table = part_table_for(part, label_level_for(rules->filter));
        GError *failure = NULL;

        if (part->fault)
            continue;
        if (!cancel_check(rules->cancel, error) || !claim(sum, part_memory(part, table), error))
            return false;
        part_read(part, table, &sink, rules->cancel, &failure);
        stack_weights_end_part(rules->weights);
        if (!part_accept_fault(part, failure, error))
            return false;
    }
    return claim(sum, 0, error);
}

// Each try keeps fewer nodes than the last. In the end there is one, and a row for each set of
// labels.
bool sum_make(struct sum *sum, const GPtrArray *parts, const struct tally_rules *rules,
              GError **error)
{
    uint32_t nodes = rules->limits.nodes;

    sum->rules = *rules;
    sum->rules.level = first_level(parts, rules);
    if (rules->least_weight > 0 && !weigh_all(sum, parts, error))
        return false;
    for (;;) {
        g_autoptr(GError) failure = NULL;

        sum->tally = tally_new(&sum->rules, NULL);
        if (tally_add(sum->tally, parts, &failure))
            return true;
        if (!tally_has_met_limit(sum->tally) || nodes == 0) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
        nodes = (uint32_t)(NEXT_TRY_SHARE * MIN(nodes, stack_tree_size(tally_stacks(sum->tally))));
        sum->rules.level = tally_level(sum->tally);
        g_clear_pointer(&sum->tally, tally_free);
        if (!sum->rules.weights && !weigh_all(sum, parts, error))
            return false;
        sum->rules.least_weight =
            MAX(sum->rules.least_weight, stack_weights_threshold(sum->rules.weights, nodes));
    }
}
