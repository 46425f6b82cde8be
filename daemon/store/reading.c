#include "store/reading.h"

#include "store/tally.h"

// Of the limit on rows: how many are worth having for the sake of labels.
#define SHOWN_SHARE  0.3
#define HIDDEN_SHARE 0.1

static struct tally_rules rules_for(const struct reading *reading)
{
    static const struct {
        enum label_level first;
        enum label_level last;
        double share;
    } uses[] = {
        [LABEL_USE_SHOWN] = {LABELS_ALL, LABELS_NO_INSTANCE, SHOWN_SHARE},
        [LABEL_USE_REQUIRED] = {LABELS_ALL, LABELS_ALL, 1},
        [LABEL_USE_NO_PROCESS] = {LABELS_NO_PROCESS, LABELS_NO_INSTANCE, SHOWN_SHARE},
        // A window that was partly pushed goes on from a row's number, so it needs the same rows.
        [LABEL_USE_PUSHED] = {LABELS_NO_PROCESS, LABELS_NO_PROCESS, 1},
        // A process that ran two paths shows that they are not two releases of one file.
        [LABEL_USE_HIDDEN] = {LABELS_NO_THREAD, LABELS_NO_INSTANCE, HIDDEN_SHARE},
    };
    struct tally_limits limits = tally_default_limits();

    limits.bytes_to_write_node = reading->encoder.node;
    limits.bytes_to_write_row = reading->encoder.row;
    return (struct tally_rules){
        .limits = limits,
        .level = uses[reading->label_use].first,
        .comfortable_rows = (uint32_t)(uses[reading->label_use].share * limits.rows),
        .needed_level = MIN(uses[reading->label_use].last, label_level_for(reading->filter)),
        .filter = reading->filter,
        .base_filter = reading->base_filter,
        .miss = reading->miss,
        .cancel = reading->cancel,
    };
}

bool reading_needs_detail(const struct reading *reading)
{
    return rules_for(reading).needed_level < LABELS_NO_INSTANCE;
}

static void add_facts(const GPtrArray *parts, const struct reading *reading,
                      struct profile *profile)
{
    g_autoptr(profile_t) base = profile_new(profile_header(profile));
    const GPtrArray *comments = profile_comments(base);

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        if (!part->fault)
            part_add_facts(part, part->is_base ? base : profile);
    }
    if (profile_header(base)->duration_ns && !reading->base_filter)
        profile_add_extent(profile, EXTENT_TIME, profile_header(base)->duration_ns, true);
    for (guint i = 0; i < comments->len; i++)
        profile_add_comment(profile, READING_BASE_PREFIX "%s", (const char *)comments->pdata[i]);
}

static void say_what_went(const GPtrArray *parts, const struct reading *reading,
                          const struct tally *tally, struct profile *profile)
{
    const enum label_level level = tally_level(tally);
    const enum label_level unnoticed =
        reading->label_use == LABEL_USE_HIDDEN ? LABELS_NO_INSTANCE : rules_for(reading).level;
    enum label_level stored = LABELS_ALL;

    for (guint i = 0; i < parts->len; i++)
        stored = MAX(stored, ((const struct part *)parts->pdata[i])->detail.level);
    if (level > unnoticed)
        profile_add_comment(profile, "to fit, all samples are without %s",
                            label_level_describe(level));
    if (stored > label_level_for(reading->filter) && reading->filter &&
        label_filter_count(reading->filter))
        profile_add_comment(
            profile, "some of this range was stored without %s, so the filter misses its samples",
            label_level_describe(stored));
    if (tally_is_thinned(tally))
        profile_add_comment(profile, "to fit, the rarest stacks were thinned without bias, and are "
                                     "estimates; the totals are exact");
}

struct profile *reading_make(const GPtrArray *parts, const struct reading *reading, GError **error)
{
    const struct tally_rules rules = rules_for(reading);
    g_autoptr(tally_t) tally = tally_make(parts, &rules, error);

    if (!tally)
        return NULL;

    struct profile *profile = profile_new(&(struct profile_header){.type = reading->type});
    add_facts(parts, reading, profile);
    say_what_went(parts, reading, tally, profile);
    tally_move_to(tally, profile);
    return profile;
}

// All labels, unless that would make estimates of what is known exactly.
static enum label_use use_for_files(const GPtrArray *parts)
{
    uint64_t rows = 0;

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        if (part->detail.is_thinned)
            return LABEL_USE_SHOWN;
        rows += part->detail.row_count;
    }
    return rows > tally_default_limits().rows ? LABEL_USE_SHOWN : LABEL_USE_REQUIRED;
}

struct profile *reading_of_files(const GPtrArray *parts, const struct reading *reading,
                                 GError **error)
{
    const struct part *first = parts->pdata[0];
    struct reading typed = *reading;

    typed.type = first->header.type;
    if (typed.label_use != LABEL_USE_REQUIRED)
        typed.label_use = use_for_files(parts);

    struct profile *profile = reading_make(parts, &typed, error);
    // It has none if all are of the base.
    if (profile)
        profile_adopt_period(profile, MAX(first->header.period, 1));
    return profile;
}

struct profile *reading_of_file(GBytes *file, const struct reading *reading, GError **error)
{
    g_autoptr(GPtrArray) parts = parts_new();
    struct part *part = part_of_content(file);

    g_ptr_array_add(parts, part);

    g_autoptr(profile_t) profile = part->fault ? NULL : reading_of_files(parts, reading, error);
    if (!part->fault)
        return g_steal_pointer(&profile);
    g_propagate_error(error, g_steal_pointer(&part->fault));
    return NULL;
}
