// Sums and differences of readings.
#include "inspect/heap/heap.h"

struct addition {
    int64_t sign;
    bool keeps_holders;
    const struct labels *process;      // may be NULL
    const struct label_filter *filter; // likewise
};

static void add_rows(const struct profile *from, const struct addition *addition,
                     struct profile *profile)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (size_t i = 0; i < profile_row_count(from); i++) {
        struct sample sample = profile_sample_of_row(from, profile_row(from, i), frames);
        g_autoptr(const_labels) labels =
            addition->process
                ? labels_with(addition->process, "class", labels_find(sample.labels, "class"))
                : labels_ref(sample.labels);

        sample.count *= addition->sign;
        sample.weight *= addition->sign;
        sample.labels = labels;
        sample.depth = addition->keeps_holders ? sample.depth : 1;
        if ((sample.count || sample.weight) &&
            (!addition->filter || label_filter_matches(addition->filter, labels)))
            profile_add(profile, &sample);
    }
}

static void add_comments(const struct profile *from, const char *prefix, struct profile *profile)
{
    const GPtrArray *comments = profile_comments(from);

    for (guint i = 0; i < comments->len; i++)
        profile_add_comment(profile, "%s%s", prefix, (const char *)comments->pdata[i]);
}

struct heap_reading heap_reading_growth(const struct heap_reading *before,
                                        const struct heap_reading *after)
{
    const struct heap_accounts *a = &after->accounts;
    const struct heap_accounts *b = &before->accounts;
    const bool has_holders = before->has_holders && after->has_holders;
    struct profile_header header = *profile_header(before->profile);

    header.duration_ns = MAX(profile_header(after->profile)->time_ns - header.time_ns, 0);

    g_autoptr(profile_t) sum = profile_new(&header);
    const struct heap_reading growth = {
        .profile = profile_new(&header),
        .accounts = {a->resident - b->resident, a->swapped - b->swapped, a->files - b->files,
                     a->data - b->data, a->code - b->code, a->garbage - b->garbage,
                     a->unheld - b->unheld, a->free_slots - b->free_slots},
        .has_holders = has_holders,
    };

    add_rows(after->profile, &(struct addition){.sign = 1, .keeps_holders = has_holders}, sum);
    add_rows(before->profile, &(struct addition){.sign = -1, .keeps_holders = has_holders}, sum);
    add_rows(sum, &(struct addition){.sign = 1, .keeps_holders = true}, growth.profile);
    if (after->has_holders && !before->has_holders)
        add_comments(before->profile, "at the start, ", growth.profile);
    add_comments(after->profile, "", growth.profile);
    return growth;
}

void heap_reading_add_to(const struct heap_reading *reading, const struct labels *process,
                         const struct label_filter *filter, struct profile *profile)
{
    g_autofree char *prefix = g_strdup_printf("pid %s: ", labels_find(process, "pid"));

    add_rows(reading->profile, &(struct addition){1, true, process, filter}, profile);
    add_comments(reading->profile, prefix, profile);
}
