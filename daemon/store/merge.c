#include "store/merge.h"

#include "base/memory_budget.h"
#include "store/file_writer.h"
#include "store/tally.h"

// Of the limits of a profile.
#define NODE_SHARE        0.5
#define COMFORTABLE_SHARE 0.12
#define DETAIL_SHARE      1.25 // all the rows that a file of version 1 can have
#define THINNED_SHARE     0.5
// What it takes to sort and pack them.
#define WRITING_BYTES_A_NODE 20
#define WRITING_BYTES_A_ROW  28

static bool has_fault(const GPtrArray *parts)
{
    for (guint i = 0; i < parts->len; i++) {
        if (((const struct part *)parts->pdata[i])->fault)
            return true;
    }
    return false;
}

static struct file_rows rows_of(const struct tally *tally)
{
    return (struct file_rows){tally_rows(tally), tally_level(tally), tally_is_thinned(tally)};
}

// NULL if no part has one.
static void *merge_records(const GPtrArray *parts, enum record_kind kind, const void *list)
{
    void *sum = NULL;

    for (guint i = 0; i < parts->len; i++) {
        void *record = part_record(parts->pdata[i], kind, list);

        if (sum && record) {
            record_types[kind]->merge(sum, record);
            record_types[kind]->destroy(record);
        } else if (record) {
            sum = record;
        }
    }
    return sum;
}

static GBytes *encode(const GPtrArray *parts, struct file_contents contents)
{
    const struct part *first = parts->pdata[0];
    g_autoptr(profile_t) facts = profile_new(&(struct profile_header){.type = first->header.type});
    const struct file_rows *largest = contents.detail.rows ? &contents.detail : &contents.summary;
    g_auto(memory_claim_t) claim = {0};

    for (guint i = 0; i < parts->len; i++)
        part_add_facts(parts->pdata[i], facts);
    contents.facts = facts;
    memory_claim_force(&claim, WRITING_BYTES_A_NODE * (int64_t)stack_tree_size(contents.stacks) +
                                   WRITING_BYTES_A_ROW * (int64_t)largest->rows->size);
    // The list of requests comes first, so the profiles of the many that it drops are not decoded.
    G_STATIC_ASSERT(RECORD_REQUESTS < RECORD_SLOW_PROFILES);
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++)
        contents.records[kind] = merge_records(parts, kind, contents.records[RECORD_REQUESTS]);

    GBytes *file = has_fault(parts) ? NULL : file_writer_encode(&contents);
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++)
        g_clear_pointer(&contents.records[kind], record_types[kind]->destroy);
    return file;
}

GBytes *merge_parts(const GPtrArray *parts, struct cancel cancel, bool *is_whole)
{
    struct tally_rules rules = {
        .limits = tally_default_limits(),
        .needed_level = LABELS_NO_INSTANCE,
        .cancel = cancel,
        .is_never_refused = true,
    };

    rules.comfortable_rows = (uint32_t)(COMFORTABLE_SHARE * rules.limits.rows);
    rules.limits.nodes = (uint32_t)(NODE_SHARE * rules.limits.nodes);
    rules.limits.thinned_rows = (uint32_t)(THINNED_SHARE * rules.limits.rows);

    g_autoptr(tally_t) summary = tally_make(parts, &rules, NULL);
    if (!summary || has_fault(parts))
        return NULL;

    struct file_contents contents = {.stacks = tally_stacks(summary), .summary = rows_of(summary)};
    *is_whole = !tally_is_thinned(summary);
    if (tally_level(summary) == LABELS_ALL)
        return encode(parts, contents);

    rules.needed_level = LABELS_ALL;
    rules.limits.rows = (uint32_t)(DETAIL_SHARE * rules.limits.rows);

    g_autoptr(tally_t) detail = tally_make(parts, &rules, NULL);
    if (!detail || has_fault(parts))
        return NULL;
    *is_whole &= !tally_is_thinned(detail) && tally_level(detail) == LABELS_ALL;
    if (tally_level(detail) < tally_level(summary)) {
        tally_move_stacks_to(detail, tally_stacks(summary));
        contents.detail = rows_of(detail);
    }
    return encode(parts, contents);
}
