#include "store/merge.h"

#include "store/file_writer.h"
#include "store/sum.h"

// So that a query has room for the stacks of several files.
#define NODE_SHARE 0.5
// Of the limit on rows.
#define SUMMARY_SHARE 0.12
#define DETAIL_SHARE  1.25 // all that a file of version 1 can have
#define THINNED_SHARE 0.4
// What the columns take while they are packed.
#define WRITING_BYTES_A_NODE 20
#define WRITING_BYTES_A_ROW  56

static bool has_fault(const GPtrArray *parts)
{
    for (guint i = 0; i < parts->len; i++) {
        if (((const struct part *)parts->pdata[i])->fault)
            return true;
    }
    return false;
}

static struct tally *make_detail(const GPtrArray *parts, const struct sum *summary,
                                 bool *is_thinned)
{
    struct tally_rules rules = summary->rules;
    const double rows = rules.limits.rows;

    rules.level = rules.needed_level = LABELS_ALL;
    rules.limits.rows = (uint32_t)(DETAIL_SHARE * rows);
    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        rules.level = MAX(rules.level, part->detail.level);
        *is_thinned |= part->detail.is_thinned;
    }
    for (;;) {
        if (*is_thinned)
            rules.pool_weight =
                (int64_t)(tally_weight(summary->tally) / (THINNED_SHARE * rows)) + 1;

        g_autoptr(tally_t) detail = tally_new(&rules, tally_stacks(summary->tally));
        if (tally_add(detail, parts, NULL))
            return g_steal_pointer(&detail);
        if (*is_thinned || !tally_has_met_limit(detail))
            return NULL;
        *is_thinned = true;
    }
}

static GBytes *encode(const GPtrArray *parts, struct file_contents contents)
{
    const struct part *first = parts->pdata[0];
    g_autoptr(profile_t) facts = profile_new(&(struct profile_header){.type = first->header.type});
    const struct file_rows *largest = contents.detail.rows ? &contents.detail : &contents.summary;
    g_auto(memory_claim_t) claim = {0};
    float cut_before = 0;

    for (guint i = 0; i < parts->len; i++) {
        part_add_facts(parts->pdata[i], facts);
        cut_before += part_least_weight(parts->pdata[i]);
    }
    contents.facts = facts;
    contents.least_weight = MAX(contents.least_weight, cut_before);
    memory_claim_force(&claim, WRITING_BYTES_A_NODE * (int64_t)stack_tree_size(contents.stacks) +
                                   WRITING_BYTES_A_ROW * (int64_t)largest->rows->size);
    return file_writer_encode(&contents);
}

GBytes *merge_parts(const GPtrArray *parts, struct cancel cancel, bool *is_whole)
{
    const struct tally_limits limits = sum_limits(NODE_SHARE);
    const struct tally_rules rules = {
        .limits = limits,
        .comfortable_rows = (uint32_t)(SUMMARY_SHARE * limits.rows),
        .needed_level = LABELS_NO_INSTANCE,
        .cancel = cancel,
        .is_never_refused = true,
    };
    g_auto(sum_t) summary = {0};

    if (!sum_make(&summary, parts, &rules, NULL) || has_fault(parts))
        return NULL;

    struct file_contents contents = {
        .stacks = tally_stacks(summary.tally),
        .least_weight = summary.rules.least_weight,
        .summary = {tally_rows(summary.tally), tally_level(summary.tally)},
    };
    g_autoptr(tally_t) detail = NULL;
    if (contents.summary.level > LABELS_ALL) {
        detail = make_detail(parts, &summary, &contents.detail.is_thinned);
        if (!detail || has_fault(parts))
            return NULL;
        contents.detail.level = tally_level(detail);
        contents.detail.rows =
            contents.detail.level < contents.summary.level ? tally_rows(detail) : NULL;
    }
    *is_whole = contents.least_weight == 0 && !contents.detail.is_thinned &&
                contents.detail.level == LABELS_ALL;
    return encode(parts, contents);
}
