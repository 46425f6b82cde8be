#include "push/requests.h"

#include <stdlib.h>

#include "base/clock.h"
#include "format/encoders.h"
#include "format/gzip.h"
#include "profile/hash.h"
#include "push.pb-c.h"
#include "push/rows.h"
#include "push/server_limits.h"

// By what a row holds, since history may give a window's rows in another order than they came.
struct row_key {
    uint64_t labels;
    uint64_t stack;
    uint32_t row;
};

static uint64_t mix(uint64_t hash, uint32_t value)
{
    return hash_add(hash, GUINT_TO_POINTER(value));
}

// Unlike the addresses of the frames, these are the same after a restart.
static uint64_t *hash_stacks(const struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    uint64_t *hashes = g_new0(uint64_t, stack_tree_size(stacks));
    g_autoptr(GHashTable) functions = g_hash_table_new(NULL, NULL);

    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        const struct function *function = nodes[id].frame->function;
        guint text = GPOINTER_TO_UINT(g_hash_table_lookup(functions, function));

        if (!text) {
            text = hash_finish(mix(mix(0, g_str_hash(function->name)), g_str_hash(function->file)));
            g_hash_table_insert(functions, (void *)function, GUINT_TO_POINTER(text));
        }
        hashes[id] = mix(mix(hashes[nodes[id].parent], text), (uint32_t)nodes[id].frame->line);
    }
    return hashes;
}

static int compare_keys(const void *left, const void *right)
{
    const struct row_key *a = left, *b = right;

    if (a->labels != b->labels)
        return a->labels < b->labels ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

static struct row_key *order_rows(const struct profile *profile)
{
    g_autofree uint64_t *stacks = hash_stacks(profile_stacks(profile));
    struct row_key *keys = g_new(struct row_key, profile_row_count(profile));

    for (uint32_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);

        keys[i] = (struct row_key){row->is_estimate, stacks[row->stack], i};
        for (size_t j = 0; j < row->labels->count; j++)
            keys[i].labels = mix(keys[i].labels, g_str_hash(row->labels->items[j].value));
    }
    qsort(keys, profile_row_count(profile), sizeof(*keys), compare_keys);
    return keys;
}

static const struct labels *series_labels(const struct profile_type *type, const char *service,
                                          const struct labels *added)
{
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct label));
    // Without an instance, two hosts' profiles of one moment would be taken for copies.
    const struct label ours[] = {
        {"__name__", type->pushed_name ? type->pushed_name : type->name},
        {"__delta__", "false"},
        {"service_name", service},
        {"instance", g_get_host_name()},
    };

    g_array_append_vals(items, ours, G_N_ELEMENTS(ours));
    g_array_append_vals(items, added->items, (guint)added->count);
    return labels_get((const struct label *)items->data, items->len);
}

static GBytes *wrap(GBytes *pprof, const struct labels *labels)
{
    g_autofree Push__Label *pairs = g_new(Push__Label, labels->count);
    g_autofree Push__Label **list = g_new(Push__Label *, labels->count);
    g_autofree char *id = g_uuid_string_random();
    Push__Sample sample = PUSH__SAMPLE__INIT;
    Push__Series series = PUSH__SERIES__INIT;
    Push__Request request = PUSH__REQUEST__INIT;

    for (size_t i = 0; i < labels->count; i++) {
        push__label__init(&pairs[i]);
        pairs[i].name = (char *)labels->items[i].key;
        pairs[i].value = (char *)labels->items[i].value;
        list[i] = &pairs[i];
    }
    sample.profile =
        (ProtobufCBinaryData){g_bytes_get_size(pprof), (uint8_t *)g_bytes_get_data(pprof, NULL)};
    sample.id = id;
    series.n_labels = labels->count;
    series.labels = list;
    series.n_samples = 1;
    series.samples = (Push__Sample *[]){&sample};
    request.n_series = 1;
    request.series = (Push__Series *[]){&series};

    uint8_t *packed = g_malloc(push__request__get_packed_size(&request));
    return g_bytes_new_take(packed, push__request__pack(&request, packed));
}

// Parts with one time would be taken for copies too.
static GBytes *encode_part(const struct profile *profile, const struct row_key *keys,
                           struct push_position at, uint32_t count)
{
    struct profile_header header = *profile_header(profile);

    header.time_ns += at.parts * NS_PER_MS;
    g_autoptr(profile_t) part = profile_new(&header);
    for (uint32_t i = at.rows; i < at.rows + count; i++)
        push_row_copy(part, profile, profile_row(profile, keys[i].row));
    return pprof_encode(part, &(struct format_options){.audience = AUDIENCE_SCRAPER});
}

static void fill_batch(struct push_batch *batch, const struct profile *profile,
                       const struct labels *series)
{
    g_autofree struct row_key *keys = order_rows(profile);
    const uint32_t rows = (uint32_t)profile_row_count(profile);
    uint32_t step = PYROSCOPE_MAX_SAMPLES;

    for (struct push_position at = batch->done; at.rows < rows;) {
        const uint32_t count = MIN(step, rows - at.rows);
        g_autoptr(GBytes) pprof = encode_part(profile, keys, at, count);
        const int64_t size = (int64_t)gzip_expanded_size(pprof);

        // A tenth less than in proportion, since every part repeats the names.
        if (size > PYROSCOPE_MAX_SIZE && count > 1) {
            step = (uint32_t)MAX(0.9 * count * PYROSCOPE_MAX_SIZE / (double)size, 1);
            continue;
        }

        const struct push_request request = {wrap(pprof, series), count, size};
        g_queue_push_tail(&batch->requests, g_memdup2(&request, sizeof(request)));
        at = (struct push_position){at.rows + count, at.parts + 1};
    }
}

// An array of row numbers for each service.
static GHashTable *group_rows(const struct profile *profile, const struct push_labelling *labelling)
{
    GHashTable *by_service =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const char *service = push_labelling_service(labelling, profile_row(profile, i)->labels);

        if (!g_hash_table_contains(by_service, service))
            g_hash_table_insert(by_service, (void *)service,
                                g_array_new(FALSE, FALSE, sizeof(size_t)));
        g_array_append_val(g_hash_table_lookup(by_service, service), i);
    }
    return by_service;
}

static struct push_batch *make_batch(const struct profile *profile, const GArray *rows,
                                     const struct push_labelling *labelling, const char *service,
                                     struct push_position done)
{
    const struct profile_header *header = profile_header(profile);
    g_autoptr(profile_t) own = profile_new(header);
    g_autoptr(const_labels) series = series_labels(header->type, service, labelling->added);
    struct push_batch *batch = g_new(struct push_batch, 1);

    *batch = (struct push_batch){
        .service = g_strdup(service),
        .kind = header->type->kind,
        .span = {header->time_ns / NS_PER_MS, (header->time_ns + header->duration_ns) / NS_PER_MS},
        .done = done,
    };
    for (guint i = 0; i < rows->len; i++) {
        struct profile_row row = *profile_row(profile, g_array_index(rows, size_t, i));
        g_autoptr(const_labels) labels =
            labels_without(row.labels, (const char *const *)labelling->dropped);

        row.labels = labels;
        push_row_copy(own, profile, &row);
    }
    fill_batch(batch, own, series);
    return batch;
}

GPtrArray *push_batches_make(const struct profile *profile, const struct push_labelling *labelling,
                             GHashTable *wanted)
{
    static const struct push_position start = {0};
    g_autoptr(GHashTable) by_service = group_rows(profile, labelling);
    GPtrArray *batches = g_ptr_array_new_with_free_func((GDestroyNotify)push_batch_free);
    GHashTableIter each;
    void *service, *rows;

    g_hash_table_iter_init(&each, by_service);
    while (g_hash_table_iter_next(&each, &service, &rows)) {
        const struct push_position *done = wanted ? g_hash_table_lookup(wanted, service) : &start;
        struct push_batch *batch =
            done ? make_batch(profile, rows, labelling, service, *done) : NULL;

        if (batch && batch->requests.length)
            g_ptr_array_add(batches, batch);
        else
            push_batch_free(batch);
    }
    return batches;
}

void push_batch_free(struct push_batch *batch)
{
    if (!batch)
        return;
    g_queue_clear_full(&batch->requests, (GDestroyNotify)push_request_free);
    g_free(batch->service);
    g_free(batch);
}

void push_request_free(struct push_request *request)
{
    g_bytes_unref(request->body);
    g_free(request);
}
