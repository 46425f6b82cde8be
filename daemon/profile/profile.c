#include "profile/profile.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "profile/basis.h"
#include "profile/hash.h"
#include "profile/thinning.h"

#define MAX_COMMENTS      100
#define MAX_LABELLED_ROWS (PROFILE_MAX_ROWS + PROFILE_SPARE_ROWS)
#define FUNCTION_OVERHEAD 256 // bytes, beside its text

// Of the limits.
struct usage {
    int64_t nodes;
    int64_t rows;
    int64_t text;
};

struct profile {
    struct profile_header header;
    struct stack_tree *stacks;
    // They are found by a hash of their frames, so a stack that was seen before costs one lookup,
    // however deep it is, rather than one in the tree for each frame.
    struct row_table rows;
    GHashTable *usages;    // by pid
    GHashTable *functions; // a set of those in `stacks`
    int64_t text;
    double limit_scale;
    GPtrArray *comments;
    const struct frame *truncated;
    struct {
        int64_t count;
        int64_t weight;
        int64_t overflow_count;
        int64_t base_weight;
        double magnitude;
    } sums;
    int64_t extents[EXTENT_COUNT][2]; // its own and its base's; negative once unknown
    struct comparison_terms terms;
    bool is_comparison;
    bool lacks_counts;
    GArray *timeline;
};

struct profile *profile_new(const struct profile_header *header)
{
    struct profile *profile = g_new(struct profile, 1);

    *profile = (struct profile){
        .header = *header,
        .limit_scale = 1,
        .terms = {.factor = 1, .divisor = 1},
        .stacks = stack_tree_new(),
        .usages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .functions = g_hash_table_new(NULL, NULL),
        .comments = g_ptr_array_new_with_free_func(g_free),
        .truncated = frame_get_marker(FRAME_TRUNCATED),
    };
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    stack_tree_free(profile->stacks);
    row_table_clear(&profile->rows);
    g_hash_table_unref(profile->usages);
    g_hash_table_unref(profile->functions);
    g_ptr_array_unref(profile->comments);
    profile_drop_timeline(profile);
    frame_unref(profile->truncated);
    g_free((char *)profile->terms.title);
    g_free((char *)profile->terms.verdict);
    g_free(profile);
}

struct profile *profile_copy(const struct profile *profile)
{
    struct profile *copy = profile_new(&profile->header);

    stack_tree_free(copy->stacks);
    copy->stacks = stack_tree_copy(profile->stacks);
    copy->rows = row_table_copy(&profile->rows);
    copy->sums = profile->sums;
    memcpy(copy->extents, profile->extents, sizeof(copy->extents));
    copy->is_comparison = profile->is_comparison;
    copy->lacks_counts = profile->lacks_counts;
    for (guint i = 0; i < profile->comments->len; i++)
        g_ptr_array_add(copy->comments, g_strdup(profile->comments->pdata[i]));
    return copy;
}

// From the root, so that a stack's follows from its caller's.
static uint32_t hash_step(uint32_t caller, const struct frame *frame)
{
    return (uint32_t)(hash_add(caller, frame) >> 32);
}

static uint32_t hash_frames(const struct frame *const *frames, uint32_t depth)
{
    uint32_t hash = 0;

    while (depth > 0)
        hash = hash_step(hash, frames[--depth]);
    return hash;
}

static void add_to_sums(struct profile *profile, const struct profile_row *row, int64_t count,
                        int64_t weight)
{
    profile->sums.magnitude += fabs((double)count) + fabs((double)weight);
    if (profile_row_is_base(row)) {
        profile->is_comparison = true;
        profile->sums.base_weight -= weight;
    } else {
        profile->sums.count += count;
        profile->sums.weight += weight;
    }
}

// Returns the text that it adds.
static int64_t note_function(struct profile *profile, const struct function *function)
{
    if (!g_hash_table_add(profile->functions, (void *)function))
        return 0;

    const int64_t text = strlen(function->name) + strlen(function->file) + FUNCTION_OVERHEAD;
    profile->text += text;
    return text;
}

// For stacks and rows that did not come as samples.
static void index_afresh(struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(profile->stacks);
    g_autofree uint32_t *hashes = g_new0(uint32_t, stack_tree_size(profile->stacks));

    g_hash_table_remove_all(profile->functions);
    profile->text = 0;
    for (uint32_t id = 1; id < stack_tree_size(profile->stacks); id++) {
        hashes[id] = hash_step(hashes[nodes[id].parent], nodes[id].frame);
        note_function(profile, nodes[id].frame->function);
    }
    row_table_rehash(&profile->rows, hashes);
}

void profile_thin(struct profile *profile, uint32_t target)
{
    profile_drop_timeline(profile);
    thinning_apply(profile->stacks, &profile->rows, target);
    index_afresh(profile);
}

void profile_adopt(struct profile *profile, struct stack_tree *stacks, struct row_table *rows)
{
    stack_tree_free(profile->stacks);
    profile->stacks = stacks;
    profile->rows = *rows;
    *rows = (struct row_table){0};
    index_afresh(profile);
    for (uint32_t i = 0; i < profile->rows.size; i++) {
        const struct profile_row *row = profile_row(profile, i);

        add_to_sums(profile, row, row->count, row->weight);
    }
}

static struct profile_row *find_row(const struct profile *profile, const struct sample *sample,
                                    uint32_t frames_hash)
{
    uint32_t probes = 0;
    struct profile_row *row;

    while ((row = row_table_next(&profile->rows, frames_hash, sample->labels, &probes))) {
        if (row->is_estimate == sample->is_estimate &&
            stack_tree_matches(profile->stacks, row->stack, sample->frames, sample->depth))
            break;
    }
    return row;
}

// NULL if the sample names no process.
static struct usage *usage_of(const struct profile *profile, const struct sample *sample)
{
    const char *pid = labels_find(sample->labels, "pid");
    struct usage *usage = pid ? g_hash_table_lookup(profile->usages, pid) : NULL;

    if (pid && !usage) {
        usage = g_new0(struct usage, 1);
        g_hash_table_insert(profile->usages, g_strdup(pid), usage);
    }
    return usage;
}

static bool may_take_more(const struct profile *profile, int64_t own, int64_t all, int64_t limit)
{
    return own < PROFILE_SHARE_RATIO * ((int64_t)(profile->limit_scale * (double)limit) - all);
}

// STACK_EMPTY if it does not fit.
static uint32_t add_stack(struct profile *profile, const struct sample *sample, struct usage *own)
{
    const uint32_t before = stack_tree_size(profile->stacks);
    const bool may_grow = may_take_more(profile, own->nodes, before - 1, PROFILE_MAX_NODES) &&
                          may_take_more(profile, own->text, profile->text, PROFILE_MAX_TEXT);
    const uint32_t stack = stack_tree_insert(profile->stacks, sample->frames, sample->depth,
                                             may_grow ? PROFILE_MAX_NODES : 0);
    const uint32_t added = stack_tree_size(profile->stacks) - before;

    own->nodes += added;
    for (uint32_t i = 0; i < added; i++)
        own->text += note_function(profile, sample->frames[i]->function);
    return stack;
}

// The labels of a sample that may not have a row of its own.
static const struct labels *fewest_labels(const struct labels *labels, bool keeps_process)
{
    struct label kept[] = {{.key = PROFILE_BASE_LABEL}, {.key = "pid"}, {.key = "service"}};
    const size_t count = keeps_process ? G_N_ELEMENTS(kept) : 1;

    for (size_t i = 0; i < count; i++)
        kept[i].value = labels_find(labels, kept[i].key);
    return labels_get(kept, count);
}

static struct profile_row *add_row(struct profile *profile, const struct sample *sample,
                                   uint32_t frames_hash)
{
    const uint32_t rows = profile->rows.size;
    struct usage *known = rows < MAX_LABELLED_ROWS ? usage_of(profile, sample) : NULL;
    struct usage *own = known ? known : &(struct usage){0};
    const bool has_room = may_take_more(profile, own->rows, rows, PROFILE_MAX_ROWS);
    uint32_t stack = has_room ? add_stack(profile, sample, own) : STACK_EMPTY;

    if (stack == STACK_EMPTY) {
        profile->sums.overflow_count += sample->count;
        stack = stack_tree_push(profile->stacks, STACK_EMPTY, profile->truncated);
        frames_hash = hash_frames(&profile->truncated, 1);
    }

    g_autoptr(const_labels) fewest = may_take_more(profile, own->rows, rows, MAX_LABELLED_ROWS)
                                         ? NULL
                                         : fewest_labels(sample->labels, known != NULL);
    struct profile_row *row =
        row_table_add(&profile->rows, frames_hash,
                      &(struct profile_row){.stack = stack,
                                            .is_estimate = sample->is_estimate,
                                            .labels = fewest ? fewest : sample->labels});
    own->rows += profile->rows.size - rows;
    return row;
}

static void add_event(struct profile *profile, const struct sample *sample,
                      const struct profile_row *row)
{
    const struct profile_event event = {
        .time_ns = sample->time_ns,
        .count = sample->count,
        .weight = sample->weight,
        .row = (uint32_t)((const struct row_entry *)row - profile->rows.entries),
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
    const uint32_t frames_hash = hash_frames(sample->frames, sample->depth);
    struct profile_row *row = find_row(profile, sample, frames_hash);

    if (!row)
        row = add_row(profile, sample, frames_hash);
    row->count += sample->count;
    row->weight += sample->weight;
    row->observations += sample->is_estimate ? sample->observations : 0;
    if (profile->timeline)
        add_event(profile, sample, row);
    add_to_sums(profile, row, sample->count, sample->weight);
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

void profile_mark_lacking_counts(struct profile *profile)
{
    profile->lacks_counts = true;
}

struct sample profile_row_as_sample(const struct profile_row *row)
{
    return (struct sample){.count = row->count,
                           .weight = row->weight,
                           .labels = row->labels,
                           .is_estimate = row->is_estimate,
                           .observations = (uint32_t)MIN(row->observations, UINT32_MAX)};
}

struct sample profile_sample_of_row(const struct profile *profile, const struct profile_row *row,
                                    GPtrArray *frames)
{
    const struct stack_node *nodes = stack_tree_nodes(profile->stacks);
    struct sample sample = profile_row_as_sample(row);

    g_ptr_array_set_size(frames, 0);
    for (uint32_t id = row->stack; id != STACK_EMPTY; id = nodes[id].parent)
        g_ptr_array_add(frames, (void *)nodes[id].frame);
    sample.depth = frames->len;
    sample.frames = (const struct frame *const *)frames->pdata;
    return sample;
}

void profile_merge(struct profile *profile, const struct profile *other,
                   const struct label_filter *filter, bool as_base)
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();

    for (size_t i = 0; i < profile_row_count(other); i++) {
        const struct profile_row *row = profile_row(other, i);

        if (filter && !label_filter_matches(filter, row->labels))
            continue;

        const struct sample sample = profile_sample_of_row(other, row, frames);
        (as_base ? profile_add_base : profile_add)(profile, &sample);
    }
    profile->lacks_counts |= other->lacks_counts;
    profile_add_extent(
        profile, EXTENT_REQUESTS,
        filter && label_filter_count(filter) ? 0 : profile_extent(other, EXTENT_REQUESTS, false),
        as_base);
    if (as_base)
        profile_add_extent(profile, EXTENT_TIME, other->header.duration_ns, true);
    else
        profile_widen(profile, other->header.time_ns, other->header.duration_ns);
}

void profile_copy_changed(const struct profile *profile, sample_change_fn *change, void *data,
                          struct profile *copy)
{
    const GArray *timeline = profile->timeline;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    g_autofree bool *is_row_met = g_new0(bool, profile_row_count(profile));

    copy->is_comparison = profile->is_comparison;
    for (guint i = 0; i < profile->comments->len; i++)
        g_ptr_array_add(copy->comments, g_strdup(profile->comments->pdata[i]));
    if (timeline)
        profile_keep_timeline(copy);
    for (uint32_t i = 0; i < (timeline ? timeline->len : profile_row_count(profile)); i++) {
        const struct profile_event *event =
            timeline ? &g_array_index(timeline, struct profile_event, i) : NULL;
        const uint32_t index = event ? event->row : i;
        struct sample sample = profile_sample_of_row(profile, profile_row(profile, index), frames);

        if (event) {
            sample.time_ns = event->time_ns;
            sample.tid = event->tid;
            sample.count = event->count;
            sample.weight = event->weight;
        }
        sample.observations = is_row_met[index] ? 0 : sample.observations;
        is_row_met[index] = true;
        if (!change(&sample, profile_row(profile, index), frames, data))
            continue;
        sample.depth = frames->len;
        sample.frames = (const struct frame *const *)frames->pdata;
        profile_add(copy, &sample);
    }
}

static bool weigh_by_count(struct sample *sample, G_GNUC_UNUSED const struct profile_row *row,
                           G_GNUC_UNUSED GPtrArray *frames, G_GNUC_UNUSED void *data)
{
    sample->weight = sample->count;
    return true;
}

struct profile *profile_of_counts(const struct profile *profile)
{
    struct profile *counts = profile_new(&profile->header);

    counts->header.type =
        profile_type_of_values(&profile->header.type->count, &(struct value_type){0}, NULL);
    counts->header.period = 1;
    memcpy(counts->extents, profile->extents, sizeof(counts->extents));
    profile_copy_changed(profile, weigh_by_count, NULL, counts);
    return counts;
}

void profile_scale_limits(struct profile *profile, double scale)
{
    profile->limit_scale = scale;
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

void profile_add_extent(struct profile *profile, enum extent extent, int64_t amount, bool of_base)
{
    int64_t *sum = &profile->extents[extent][of_base];

    *sum = *sum < 0 || amount <= 0 || amount > INT64_MAX - *sum ? -1 : *sum + amount;
}

int64_t profile_extent(const struct profile *profile, enum extent extent, bool of_base)
{
    return extent == EXTENT_TIME && !of_base ? profile->header.duration_ns
                                             : MAX(profile->extents[extent][of_base], 0);
}

void profile_set_terms(struct profile *profile, const struct comparison_terms *terms)
{
    g_free((char *)profile->terms.title);
    g_free((char *)profile->terms.verdict);
    profile->terms = *terms;
    profile->terms.title = g_strdup(terms->title);
    profile->terms.verdict = g_strdup(terms->verdict);
}

const struct comparison_terms *profile_terms(const struct profile *profile)
{
    return &profile->terms;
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

    for (uint32_t i = 0; i < profile->rows.size; i++) {
        const struct labels *old = profile_row(profile, i)->labels;

        if (!g_hash_table_contains(reduced, old))
            g_hash_table_insert(reduced, (void *)old, (void *)labels_without(old, keys));
    }
    row_table_relabel(&profile->rows, reduced);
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

const struct row_table *profile_rows(const struct profile *profile)
{
    return &profile->rows;
}

size_t profile_row_count(const struct profile *profile)
{
    return profile->rows.size;
}

const struct profile_row *profile_row(const struct profile *profile, size_t index)
{
    return &profile->rows.entries[index].row;
}

bool profile_row_is_base(const struct profile_row *row)
{
    return labels_find(row->labels, PROFILE_BASE_LABEL) != NULL;
}

bool profile_is_comparison(const struct profile *profile)
{
    return profile->is_comparison;
}

bool profile_has_decreases(const struct profile *profile)
{
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        if (profile_row_is_base(row) ? row->weight > 0 : row->weight < 0)
            return true;
    }
    return false;
}

bool profile_lacks_counts(const struct profile *profile)
{
    return profile->lacks_counts;
}

const GArray *profile_timeline(const struct profile *profile)
{
    return profile->timeline;
}

static void append_basis(GString *text, const struct profile *profile, bool of_base)
{
    const int64_t duration_ns = profile_extent(profile, EXTENT_TIME, of_base);
    const int64_t requests = profile_extent(profile, EXTENT_REQUESTS, of_base);
    g_autofree char *basis = basis_describe(profile, of_base);

    if (duration_ns >= NS_PER_MS)
        g_string_append_printf(text, " over %.1f s", (double)duration_ns / NS_PER_SECOND);
    if (requests)
        g_string_append_printf(text, ", for %" PRId64 " request%s", requests,
                               requests == 1 ? "" : "s");
    if (basis)
        g_string_append_printf(text, ", %s", basis);
}

char *profile_describe(const struct profile *profile)
{
    if (profile->terms.title)
        return g_strdup(profile->terms.title);

    const struct profile_type *type = profile->header.type;
    g_autofree char *amount = profile_type_amount(type, profile->sums.weight);
    g_autofree char *base = profile_type_amount(type, profile->sums.base_weight);
    GString *text = g_string_new(type->name);

    g_string_append_printf(text, ": %s%s%" PRId64 " %s%s", type->weight.name ? amount : "",
                           type->weight.name ? " in " : "", profile->sums.count, type->event,
                           profile->sums.count == 1 ? "" : "s");
    append_basis(text, profile, false);
    if (profile->is_comparison) {
        g_string_append_printf(text, ", against %s in the base", base);
        append_basis(text, profile, true);
    }
    return g_string_free(text, FALSE);
}

double profile_magnitude(const struct profile *profile)
{
    return profile->sums.magnitude;
}

const GPtrArray *profile_comments(const struct profile *profile)
{
    return profile->comments;
}

int64_t profile_total_count(const struct profile *profile)
{
    return profile->sums.count;
}

int64_t profile_overflow_count(const struct profile *profile)
{
    return profile->sums.overflow_count;
}

int64_t profile_total_weight(const struct profile *profile)
{
    return profile->sums.weight;
}

size_t profile_function_count(const struct profile *profile)
{
    return g_hash_table_size(profile->functions);
}

size_t profile_text_size(const struct profile *profile)
{
    return (size_t)profile->text - profile_function_count(profile) * FUNCTION_OVERHEAD;
}

size_t profile_memory(const struct profile *profile)
{
    return stack_tree_memory(profile->stacks) + row_table_memory(&profile->rows) +
           (profile->timeline ? profile->timeline->len * sizeof(struct profile_event) : 0) +
           (size_t)profile->text;
}
