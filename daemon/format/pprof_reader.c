#include "format/pprof_reader.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"
#include "format/pprof_locations.h"
#include "format/pprof_text_limit.h"
#include "profile/basis.h"

#define MAX_DEPTH        4096
#define MAX_LABELS       64
#define MAX_KNOWN_LABELS 32768
#define MAX_KNOWN_SIZE   256
// Any sum of a profile's values, and the difference of two sums, then fits in 64 bits.
#define MAX_MAGNITUDE 0x1p61

// Most samples have the labels of an earlier one, in the same bytes.
struct known_labels {
    ProtobufCBinaryData bytes;
    const struct labels *labels;
    uint64_t estimate; // which is among those bytes
    bool is_wanted;
};

struct reader {
    struct pprof_message *message;
    struct pprof_locations *locations;
    const struct pprof_reading *reading;
    struct pprof_columns columns;
    bool has_weight;    // whether any sample that was wanted had some
    bool has_others;    // or any value in another column
    bool has_estimates; // wanted or not
    struct profile *profile;
    GError *refusal; // from reading->take
    GHashTable *known_labels;
    size_t label_bytes;
    const struct frame *unknown;
    const struct frame *truncated;
    const struct frame *frames[MAX_DEPTH];
};

static const struct labels *read_labels(const struct reader *reader, const Pprof__Sample *sample)
{
    const size_t count = MIN(sample->n_label, MAX_LABELS);
    struct label items[MAX_LABELS];
    char numbers[MAX_LABELS][sizeof("-9223372036854775808")];

    for (size_t i = 0; i < count; i++) {
        const Pprof__Label *label = sample->label[i];

        if (!label->str)
            g_snprintf(numbers[i], sizeof(numbers[i]), "%" PRId64, label->num);
        items[i] = (struct label){pprof_message_text(reader->message, label->key),
                                  label->str ? pprof_message_text(reader->message, label->str)
                                             : numbers[i]};
    }
    return labels_get(items, count);
}

// Returns the depth, or 0 if a location is missing.
static uint32_t read_frames(struct reader *reader, const Pprof__Sample *sample)
{
    uint32_t depth = 0;

    for (size_t i = 0; i < sample->n_location_id; i++) {
        const GPtrArray *frames = pprof_locations_get(reader->locations, sample->location_id[i]);
        if (!frames)
            return 0;
        if (depth + frames->len >= MAX_DEPTH) {
            reader->frames[depth++] = reader->truncated;
            break;
        }
        for (guint j = 0; j < frames->len; j++)
            reader->frames[depth++] = frames->pdata[j];
    }
    if (depth == 0)
        reader->frames[depth++] = reader->unknown;
    return depth;
}

static bool has_label_strings(const struct reader *reader, const Pprof__Sample *sample)
{
    const size_t count = pprof_message_profile(reader->message)->n_string_table;

    for (size_t i = 0; i < sample->n_label; i++) {
        if ((uint64_t)sample->label[i]->key >= count || (uint64_t)sample->label[i]->str >= count)
            return false;
    }
    return true;
}

static guint known_hash(const void *item)
{
    const ProtobufCBinaryData *bytes = &((const struct known_labels *)item)->bytes;
    guint hash = 0;

    for (size_t i = 0; i < bytes->len; i++)
        hash = hash * 33 + bytes->data[i];
    return hash;
}

static gboolean known_equal(const void *left, const void *right)
{
    const ProtobufCBinaryData *a = &((const struct known_labels *)left)->bytes;
    const ProtobufCBinaryData *b = &((const struct known_labels *)right)->bytes;

    return a->len == b->len && (!a->len || memcmp(a->data, b->data, a->len) == 0);
}

static void known_free(void *item)
{
    labels_unref(((struct known_labels *)item)->labels);
    g_free(((struct known_labels *)item)->bytes.data);
    g_free(item);
}

// These return NULL, or what is wrong.
static const char *add_labelled(struct reader *reader, const Pprof__Sample *message,
                                const struct labels *labels, uint64_t estimate)
{
    const struct pprof_columns *columns = &reader->columns;
    const int64_t count = columns->count == PPROF_NO_COLUMN ? 1 : message->value[columns->count];
    const int64_t weight = message->value[columns->weight];
    if (profile_magnitude(reader->profile) + fabs((double)count) +
            fabs((double)weight) * (double)columns->scale >
        MAX_MAGNITUDE)
        return "its values are too large to add up";
    if (reader->reading->is_base && labels_find(labels, PROFILE_BASE_LABEL))
        return "it is a comparison itself, and cannot be the base of another";

    const struct sample sample = {
        .count = count,
        .weight = weight * columns->scale,
        .labels = labels,
        .depth = read_frames(reader, message),
        .frames = reader->frames,
        .is_estimate = estimate != 0,
        .observations = estimate ? (uint32_t)MIN(estimate - 1, UINT32_MAX) : 0,
    };
    if (!sample.depth)
        return "it is damaged or cut short: a sample's location is missing";
    reader->has_weight |= weight != 0;
    for (size_t i = 0; i < message->n_value && !reader->has_weight; i++)
        reader->has_others |= message->value[i] != 0;
    if (!sample.count && !sample.weight && !sample.observations)
        return NULL;
    if (reader->reading->take)
        reader->reading->take(&sample, reader->reading->data, &reader->refusal);
    else
        (reader->reading->is_base ? profile_add_base : profile_add)(reader->profile, &sample);
    return NULL;
}

static const char *add_sample(struct reader *reader)
{
    struct known_labels found = {0};
    const Pprof__Sample *start = pprof_message_sample_start(reader->message, &found.bytes);
    const struct known_labels *known =
        start ? g_hash_table_lookup(reader->known_labels, &found) : NULL;
    const Pprof__Sample *message = known ? start : pprof_message_sample(reader->message);

    if (!message || message->n_value != pprof_message_profile(reader->message)->n_sample_type)
        return "it is damaged: a sample is malformed";
    if (known)
        return known->is_wanted ? add_labelled(reader, message, known->labels, known->estimate)
                                : NULL;
    if (!has_label_strings(reader, message))
        return "it is damaged or cut short: a label's text is missing";

    const char *excess =
        pprof_text_limit_add_labels(&reader->label_bytes, reader->message, message);
    if (excess)
        return excess;

    g_autoptr(const_labels) labels = read_labels(reader, message);
    if (reader->reading->miss)
        filter_miss_add(reader->reading->miss, labels);
    found.estimate = message->estimate;
    reader->has_estimates |= found.estimate != 0;
    found.is_wanted =
        !reader->reading->filter || label_filter_matches(reader->reading->filter, labels);
    // The rest could also have held more locations or values.
    if (start && start->n_location_id == message->n_location_id &&
        start->n_value == message->n_value && found.bytes.len <= MAX_KNOWN_SIZE) {
        if (g_hash_table_size(reader->known_labels) == MAX_KNOWN_LABELS)
            g_hash_table_remove_all(reader->known_labels);
        found.bytes.data = g_memdup2(found.bytes.data, found.bytes.len);
        found.labels = labels_ref(labels);
        g_hash_table_add(reader->known_labels, g_memdup2(&found, sizeof(found)));
    }
    return found.is_wanted ? add_labelled(reader, message, labels, found.estimate) : NULL;
}

static bool add_samples(struct reader *reader, GError **error)
{
    const char *fault = NULL;

    reader->locations = pprof_locations_new(reader->message);
    reader->known_labels = g_hash_table_new_full(known_hash, known_equal, known_free, NULL);
    reader->label_bytes = 0;
    reader->unknown = frame_get_marker(FRAME_UNKNOWN);
    reader->truncated = frame_get_marker(FRAME_TRUNCATED);
    while (!fault && !reader->refusal && pprof_message_next(reader->message))
        fault = add_sample(reader);
    g_hash_table_unref(reader->known_labels);
    frame_unref(reader->truncated);
    frame_unref(reader->unknown);
    pprof_locations_free(reader->locations);
    if (fault)
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, fault);
    else if (reader->refusal)
        g_propagate_error(error, reader->refusal);
    return !fault && !reader->refusal;
}

// The number of samples behind an estimate is worked out anew, from the rows that were taken.
static void add_comments(const struct reader *reader)
{
    const Pprof__Profile *whole = pprof_message_profile(reader->message);
    const struct pprof_reading *reading = reader->reading;
    // Those of all requests say nothing of a part of the samples.
    const bool is_whole = !reading->filter || !label_filter_count(reading->filter);
    int64_t requests = 0;

    for (size_t i = 0; i < whole->n_comment; i++) {
        const char *comment = pprof_message_text(reader->message, whole->comment[i]);

        if (basis_read_requests(comment, false))
            requests = basis_read_requests(comment, false);
        else if (basis_read_requests(comment, true))
            profile_add_extent(reader->profile, EXTENT_REQUESTS,
                               is_whole ? basis_read_requests(comment, true) : 0, true);
        else if (!reader->has_estimates || !basis_is_comment(comment))
            profile_add_comment(reader->profile, "%s%s", reading->is_base ? "base: " : "", comment);
    }
    profile_add_extent(reader->profile, EXTENT_REQUESTS, is_whole ? requests : 0, reading->is_base);
}

static void add_extents(struct profile *profile, const Pprof__Profile *whole, bool is_base)
{
    // A file of ours has 1 for none.
    const int64_t duration_ns = whole->duration_nanos > 1 ? whole->duration_nanos : 0;

    profile_add_extent(profile, EXTENT_RUNS, whole->whole_runs, is_base);
    if (is_base)
        profile_add_extent(profile, EXTENT_TIME, duration_ns, true);
    else
        profile_widen(profile, whole->time_nanos, whole->duration_nanos);
    if (whole->base_whole_runs)
        profile_add_extent(profile, EXTENT_RUNS, whole->base_whole_runs, true);
    if (whole->base_duration_nanos)
        profile_add_extent(profile, EXTENT_TIME, whole->base_duration_nanos, true);
}

static bool check_type(const struct profile_type *ours, const struct profile_type *theirs,
                       GError **error)
{
    const struct value_type *wanted = profile_type_measure(ours);
    const struct value_type *found = profile_type_measure(theirs);

    if (ours != theirs)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it measures %s (%s/%s), and the files before it %s (%s/%s)", theirs->name,
                    found->name, found->unit, ours->name, wanted->name, wanted->unit);
    return ours == theirs;
}

bool pprof_read(GBytes *file, const struct pprof_reading *reading, struct profile **profile,
                GError **error)
{
    g_autoptr(pprof_message_t) message = pprof_message_open(file, reading->cancel, error);
    struct pprof_columns columns;

    if (!message || !pprof_text_limit_check_names(message, error) ||
        !pprof_columns_choose(message, &reading->wanted, &columns, error))
        return false;
    const Pprof__Profile *whole = pprof_message_profile(message);
    if (!*profile)
        *profile = profile_new(&(struct profile_header){.type = columns.type});
    profile_adopt_period(*profile, columns.type->weight.name ? MAX(whole->period, 1) : 1);
    if (!check_type(profile_header(*profile)->type, columns.type, error))
        return false;

    g_autofree struct reader *reader = g_new(struct reader, 1);
    reader->message = message;
    reader->reading = reading;
    reader->columns = columns;
    reader->profile = *profile;
    reader->refusal = NULL;
    reader->has_weight = reader->has_others = reader->has_estimates = false;
    if (!add_samples(reader, error))
        return false;
    if (columns.lacks_counts)
        profile_mark_lacking_counts(*profile);
    if (!reader->has_weight && reader->has_others) {
        g_autofree char *names = pprof_columns_list(message);
        profile_add_comment(*profile, "a file has only zeros for %s; --column chooses among %s",
                            profile_type_measure(columns.type)->name, names);
    }
    add_extents(*profile, whole, reading->is_base);
    if (columns.type->is_periodic && MAX(whole->period, 1) != profile_header(*profile)->period)
        profile_add_comment(*profile, PPROF_MIXED_RATES);
    add_comments(reader);
    return true;
}
