#include "profile/profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>

#include "clock.h"
#include "profile/hash.h"

#define MAX_COMMENTS 100

// Rows are found by a hash of their frames and labels, so a stack that was seen before costs one
// lookup, however deep it is, rather than one in the tree for each frame.
struct entry {
    struct profile_row row;
    uint64_t frames_hash;
    uint32_t next; // another entry with the same key, as index + 1; 0 ends the chain
};

struct rows {
    GArray *entries;
    GHashTable *chains; // key -> the first entry, as index + 1
};

struct profile {
    struct profile_header header;
    struct stack_tree *stacks;
    struct rows rows;
    GPtrArray *comments;
    const struct frame *truncated;
    const struct labels *no_labels;
    int64_t total_count;
    int64_t total_weight;
    int64_t overflow_count;
    int64_t base_weight;
    double magnitude;
    bool is_comparison;
    GArray *timeline;
};

static void entry_clear(void *data)
{
    const struct entry *entry = data;

    labels_unref(entry->row.labels);
}

static struct rows rows_new(void)
{
    const struct rows rows = {
        .entries = g_array_new(FALSE, FALSE, sizeof(struct entry)),
        .chains = g_hash_table_new(NULL, NULL),
    };

    g_array_set_clear_func(rows.entries, entry_clear);
    return rows;
}

static void rows_clear(struct rows *rows)
{
    g_array_unref(rows->entries);
    g_hash_table_unref(rows->chains);
}

static void *row_key(uint64_t frames_hash, const struct labels *labels)
{
    return GUINT_TO_POINTER(hash_finish(hash_add(frames_hash, labels)));
}

static struct entry *rows_at(const struct rows *rows, uint32_t link)
{
    return link ? &g_array_index(rows->entries, struct entry, link - 1) : NULL;
}

static uint32_t rows_chain(const struct rows *rows, uint64_t frames_hash,
                           const struct labels *labels)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(rows->chains, row_key(frames_hash, labels)));
}

static struct profile_row *rows_find_or_add(struct rows *rows, uint32_t stack, uint64_t frames_hash,
                                            const struct labels *labels)
{
    const uint32_t chain = rows_chain(rows, frames_hash, labels);

    for (struct entry *entry = rows_at(rows, chain); entry; entry = rows_at(rows, entry->next)) {
        if (entry->row.stack == stack && entry->row.labels == labels)
            return &entry->row;
    }

    const struct entry added = {
        .row = {.stack = stack, .labels = labels_ref(labels)},
        .frames_hash = frames_hash,
        .next = chain,
    };
    g_array_append_val(rows->entries, added);
    g_hash_table_insert(rows->chains, row_key(frames_hash, labels),
                        GUINT_TO_POINTER(rows->entries->len));
    return &g_array_index(rows->entries, struct entry, rows->entries->len - 1).row;
}

struct profile *profile_new(const struct profile_header *header)
{
    struct profile *profile = g_new(struct profile, 1);

    *profile = (struct profile){
        .header = *header,
        .stacks = stack_tree_new(),
        .rows = rows_new(),
        .comments = g_ptr_array_new_with_free_func(g_free),
        .truncated = frame_get_marker(FRAME_TRUNCATED),
        .no_labels = labels_get(NULL, 0),
    };
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    stack_tree_free(profile->stacks);
    rows_clear(&profile->rows);
    g_ptr_array_unref(profile->comments);
    profile_drop_timeline(profile);
    frame_unref(profile->truncated);
    labels_unref(profile->no_labels);
    g_free(profile);
}

static uint64_t hash_frames(const struct frame *const *frames, uint32_t depth)
{
    uint64_t hash = 0;

    for (uint32_t i = 0; i < depth; i++)
        hash = hash_add(hash, frames[i]);
    return hash;
}

static struct profile_row *find_row(const struct profile *profile, const struct sample *sample,
                                    uint64_t frames_hash)
{
    const struct rows *rows = &profile->rows;
    struct entry *entry = rows_at(rows, rows_chain(rows, frames_hash, sample->labels));

    for (; entry; entry = rows_at(rows, entry->next)) {
        if (entry->row.labels == sample->labels &&
            stack_tree_matches(profile->stacks, entry->row.stack, sample->frames, sample->depth))
            return &entry->row;
    }
    return NULL;
}

static struct profile_row *add_row(struct profile *profile, const struct sample *sample,
                                   uint64_t frames_hash)
{
    const guint rows = profile->rows.entries->len;
    uint32_t stack = STACK_EMPTY;

    if (rows < PROFILE_MAX_ROWS)
        stack =
            stack_tree_insert(profile->stacks, sample->frames, sample->depth, PROFILE_MAX_NODES);
    if (stack != STACK_EMPTY)
        return rows_find_or_add(&profile->rows, stack, frames_hash, sample->labels);

    profile->overflow_count += sample->count;
    stack = stack_tree_push(profile->stacks, STACK_EMPTY, profile->truncated);

    g_autoptr(const_labels) fewest = labels_with(profile->no_labels, PROFILE_BASE_LABEL,
                                                 labels_find(sample->labels, PROFILE_BASE_LABEL));
    return rows_find_or_add(&profile->rows, stack, hash_frames(&profile->truncated, 1),
                            rows < PROFILE_MAX_ROWS + PROFILE_SPARE_ROWS ? sample->labels : fewest);
}

static void add_event(struct profile *profile, const struct sample *sample,
                      const struct profile_row *row)
{
    const struct profile_event event = {
        .time_ns = sample->time_ns,
        .weight = sample->weight,
        .row = (uint32_t)((const struct entry *)row -
                          (const struct entry *)profile->rows.entries->data),
        .tid = sample->tid,
    };

    if (profile->timeline->len < PROFILE_MAX_EVENTS) {
        g_array_append_val(profile->timeline, event);
        return;
    }
    profile_drop_timeline(profile);
    profile_add_comment(profile, "there are too many samples to keep their order in time");
}

void profile_add(struct profile *profile, const struct sample *sample)
{
    const uint64_t frames_hash = hash_frames(sample->frames, sample->depth);
    struct profile_row *row = find_row(profile, sample, frames_hash);

    if (!row)
        row = add_row(profile, sample, frames_hash);
    row->count += sample->count;
    row->weight += sample->weight;
    profile->magnitude += fabs((double)sample->count) + fabs((double)sample->weight);
    if (profile->timeline)
        add_event(profile, sample, row);
    if (profile_row_is_base(row)) {
        profile->is_comparison = true;
        profile->base_weight -= sample->weight;
    } else {
        profile->total_count += sample->count;
        profile->total_weight += sample->weight;
    }
}

void profile_add_base(struct profile *profile, const struct sample *sample)
{
    g_autoptr(const_labels) labels = labels_with(sample->labels, PROFILE_BASE_LABEL, "true");
    struct sample base = *sample;

    base.count = -sample->count;
    base.weight = -sample->weight;
    base.labels = labels;
    profile_add(profile, &base);
}

void profile_mark_comparison(struct profile *profile)
{
    profile->is_comparison = true;
}

void profile_merge(struct profile *profile, const struct profile *other,
                   const struct label_filter *filter, bool as_base)
{
    const struct stack_node *nodes = stack_tree_nodes(other->stacks);
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (size_t i = 0; i < profile_row_count(other); i++) {
        const struct profile_row *row = profile_row(other, i);

        if (filter && !label_filter_matches(filter, row->labels))
            continue;
        g_ptr_array_set_size(frames, 0);
        for (uint32_t id = row->stack; id != STACK_EMPTY; id = nodes[id].parent)
            g_ptr_array_add(frames, (void *)nodes[id].frame);
        (as_base ? profile_add_base : profile_add)(
            profile, &(struct sample){.count = row->count,
                                      .weight = row->weight,
                                      .labels = row->labels,
                                      .depth = frames->len,
                                      .frames = (const struct frame *const *)frames->pdata});
    }
    if (!as_base)
        profile_widen(profile, other->header.time_ns, other->header.duration_ns);
}

void profile_keep_timeline(struct profile *profile)
{
    profile->timeline = g_array_new(FALSE, FALSE, sizeof(struct profile_event));
}

void profile_drop_timeline(struct profile *profile)
{
    g_clear_pointer(&profile->timeline, g_array_unref);
}

void profile_adopt_period(struct profile *profile, int64_t period)
{
    if (profile->header.period == 0)
        profile->header.period = period;
}

void profile_start_timeline_at(struct profile *profile, int64_t time_ns)
{
    for (guint i = 0; profile->timeline && i < profile->timeline->len; i++)
        g_array_index(profile->timeline, struct profile_event, i).time_ns -= time_ns;
}

void profile_widen(struct profile *profile, int64_t time_ns, int64_t duration_ns)
{
    struct profile_header *header = &profile->header;

    if (time_ns > 0 && (header->time_ns == 0 || time_ns < header->time_ns))
        header->time_ns = time_ns;
    header->duration_ns += CLAMP(duration_ns, 0, INT64_MAX - header->duration_ns);
}

void profile_set_window(struct profile *profile, int64_t time_ns, int64_t duration_ns)
{
    profile->header.time_ns = time_ns;
    profile->header.duration_ns = duration_ns;
}

void profile_add_comment(struct profile *profile, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *comment = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *valid = g_utf8_make_valid(comment, -1);
    if (profile->comments->len < MAX_COMMENTS &&
        !g_ptr_array_find_with_equal_func(profile->comments, valid, g_str_equal, NULL))
        g_ptr_array_add(profile->comments, g_steal_pointer(&valid));
}

void profile_drop_labels(struct profile *profile, const char *const *keys)
{
    g_autoptr(GHashTable) reduced =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)labels_unref);
    struct rows merged = rows_new();

    for (guint i = 0; i < profile->rows.entries->len; i++) {
        const struct entry *old = &g_array_index(profile->rows.entries, struct entry, i);
        const struct labels *labels = g_hash_table_lookup(reduced, old->row.labels);
        if (!labels) {
            labels = labels_without(old->row.labels, keys);
            g_hash_table_insert(reduced, (void *)old->row.labels, (void *)labels);
        }

        struct profile_row *row =
            rows_find_or_add(&merged, old->row.stack, old->frames_hash, labels);
        row->count += old->row.count;
        row->weight += old->row.weight;
    }
    rows_clear(&profile->rows);
    profile->rows = merged;
    profile_drop_timeline(profile);
}

const struct profile_header *profile_header(const struct profile *profile)
{
    return &profile->header;
}

const struct stack_tree *profile_stacks(const struct profile *profile)
{
    return profile->stacks;
}

size_t profile_row_count(const struct profile *profile)
{
    return profile->rows.entries->len;
}

const struct profile_row *profile_row(const struct profile *profile, size_t index)
{
    return &g_array_index(profile->rows.entries, struct entry, index).row;
}

bool profile_row_is_base(const struct profile_row *row)
{
    return row->weight <= 0 && labels_find(row->labels, PROFILE_BASE_LABEL);
}

bool profile_is_comparison(const struct profile *profile)
{
    return profile->is_comparison;
}

const GArray *profile_timeline(const struct profile *profile)
{
    return profile->timeline;
}

char *profile_describe(const struct profile *profile)
{
    const struct profile_type *type = profile->header.type;
    g_autofree char *amount = profile_type_amount(type, profile->total_weight);
    g_autofree char *base = profile_type_amount(type, profile->base_weight);
    GString *text = g_string_new(type->name);

    g_string_append_printf(text, ": %s%s%" PRId64 " %s%s", type->weight.name ? amount : "",
                           type->weight.name ? " in " : "", profile->total_count, type->event,
                           profile->total_count == 1 ? "" : "s");
    if (profile->header.duration_ns >= NS_PER_MS)
        g_string_append_printf(text, " over %.1f s",
                               (double)profile->header.duration_ns / NS_PER_SECOND);
    if (profile->is_comparison)
        g_string_append_printf(text, ", against %s in the base", base);
    return g_string_free(text, FALSE);
}

double profile_magnitude(const struct profile *profile)
{
    return profile->magnitude;
}

const GPtrArray *profile_comments(const struct profile *profile)
{
    return profile->comments;
}

int64_t profile_total_count(const struct profile *profile)
{
    return profile->total_count;
}

int64_t profile_overflow_count(const struct profile *profile)
{
    return profile->overflow_count;
}

int64_t profile_total_weight(const struct profile *profile)
{
    return profile->total_weight;
}
