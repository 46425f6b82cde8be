#include "store/reading.h"

#include <math.h>

#include "store/sum.h"

// Of the limit on rows: how many are worth having for the sake of labels.
#define SHOWN_SHARE  0.3
#define HIDDEN_SHARE 0.1

// A file that was cut short when it was merged would make the other side's rare stacks look new.
static float least_weight_to_be_alike(const GPtrArray *parts)
{
    double duration = 0;
    double rate = 0;
    bool has_base = false;

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];
        const double own = MAX((double)(part->segment.to_ms - part->segment.from_ms), 1);

        duration += own;
        rate = MAX(rate, part_least_weight(part) / own);
        has_base |= part->is_base;
    }
    return has_base ? (float)(rate * duration) : 0;
}

static struct tally_rules rules_for(const GPtrArray *parts, const struct reading *reading)
{
    static const struct {
        enum label_level first;
        enum label_level last;
        double share;
    } uses[] = {
        [LABEL_USE_SHOWN] = {LABELS_ALL, LABELS_NO_INSTANCE, SHOWN_SHARE},
        [LABEL_USE_REQUIRED] = {LABELS_ALL, LABELS_ALL, 1},
        [LABEL_USE_NO_PROCESS] = {LABELS_NO_PROCESS, LABELS_NO_INSTANCE, SHOWN_SHARE},
        // A process that ran two paths shows that they are not two releases of one file.
        [LABEL_USE_HIDDEN] = {LABELS_NO_THREAD, LABELS_NO_INSTANCE, HIDDEN_SHARE},
    };
    const struct tally_limits limits = sum_limits(1);

    return (struct tally_rules){
        .limits = limits,
        .level = uses[reading->label_use].first,
        .comfortable_rows = (uint32_t)(uses[reading->label_use].share * limits.rows),
        .needed_level = MIN(uses[reading->label_use].last, label_level_for(reading->filter)),
        .filter = reading->filter,
        .miss = reading->miss,
        .cancel = reading->cancel,
        .least_weight = least_weight_to_be_alike(parts),
    };
}

static void add_facts(const GPtrArray *parts, struct profile *profile)
{
    g_autoptr(profile_t) base = profile_new(profile_header(profile));
    const GPtrArray *comments = profile_comments(base);

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        if (!part->fault)
            part_add_facts(part, part->is_base ? base : profile);
    }
    for (guint i = 0; i < comments->len; i++)
        profile_add_comment(profile, READING_BASE_PREFIX "%s", (const char *)comments->pdata[i]);
}

static void mention_labels(const GPtrArray *parts, const struct reading *reading,
                           const struct sum *sum, struct profile *profile)
{
    const enum label_level level = tally_level(sum->tally);
    const enum label_level unnoticed = reading->label_use == LABEL_USE_HIDDEN ? LABELS_NO_INSTANCE
                                       : reading->label_use == LABEL_USE_NO_PROCESS
                                           ? LABELS_NO_PROCESS
                                           : LABELS_ALL;
    enum label_level stored = LABELS_ALL;
    bool is_thinned = false;

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        stored = MAX(stored, part->detail.level);
        is_thinned |= part_table_for(part, sum->rules.needed_level)->is_thinned;
    }
    if (level > unnoticed)
        profile_add_comment(profile, "to fit, all samples are without %s%s",
                            label_level_describe(level),
                            level > stored ? "; filters still go by them" : "");
    if (stored > label_level_for(reading->filter) && reading->filter &&
        label_filter_count(reading->filter))
        profile_add_comment(
            profile, "some of this range was stored without %s, so the filter misses its samples",
            label_level_describe(stored));
    if (is_thinned)
        profile_add_comment(profile,
                            "in some of this range, each process's and thread's total is exact, "
                            "but its rarer stacks are estimated");
}

static void mention_cuts(struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    double all[2] = {0};
    double cut[2] = {0};

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const bool is_base = profile_row_is_base(row);

        all[is_base] += fabs((double)row->weight);
        if (g_str_equal(nodes[row->stack].frame->function->name, FRAME_TRUNCATED))
            cut[is_base] += fabs((double)row->weight);
    }

    g_autofree char *of_base = g_strdup_printf(", and by the same rule %.2f%% of the base",
                                               100 * cut[true] / MAX(all[true], 1));
    if (cut[false] + cut[true] > 0)
        profile_add_comment(profile,
                            "to fit, the rarest stacks end early, in " FRAME_TRUNCATED
                            ": %.2f%% of the whole%s",
                            100 * cut[false] / MAX(all[false], 1), all[true] > 0 ? of_base : "");
}

struct profile *reading_make(const GPtrArray *parts, const struct reading *reading, GError **error)
{
    const struct tally_rules rules = rules_for(parts, reading);
    g_auto(sum_t) sum = {0};

    if (!sum_make(&sum, parts, &rules, error))
        return NULL;

    struct profile *profile = profile_new(&(struct profile_header){.type = reading->type});
    bool has_cuts = sum.rules.least_weight > 0;
    add_facts(parts, profile);
    mention_labels(parts, reading, &sum, profile);
    tally_move_to(sum.tally, profile);
    for (guint i = 0; i < parts->len; i++)
        has_cuts |= part_least_weight(parts->pdata[i]) > 0;
    if (has_cuts)
        mention_cuts(profile);
    return profile;
}

struct profile *reading_of_file(GBytes *file, const struct reading *reading, GError **error)
{
    g_autoptr(GPtrArray) parts = parts_new();
    struct part *part = part_of_content(file);
    struct reading typed = *reading;

    g_ptr_array_add(parts, part);
    typed.type = part->header.type;
    // All labels, unless that would make estimates of what is known exactly.
    typed.label_use = part->detail.is_thinned ? LABEL_USE_SHOWN : LABEL_USE_REQUIRED;

    g_autoptr(profile_t) profile = part->fault ? NULL : reading_make(parts, &typed, error);
    if (!part->fault)
        return g_steal_pointer(&profile);
    g_propagate_error(error, g_steal_pointer(&part->fault));
    return NULL;
}
