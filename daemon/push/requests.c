#include "push/requests.h"

#include "base/clock.h"
#include "format/encoders.h"
#include "format/gzip.h"
#include "push.pb-c.h"

#define MAX_SAMPLES 16000
#define MAX_SIZE    1500000 // uncompressed; the rate limit's burst is 2 MB
#define MAX_DEPTH   1000    // beyond which it would drop the leaves
#define ROOT_FRAMES 256
#define NO_SERVICE  "ruby"

// Each distinct set of labels becomes a series there. `service` goes on the series itself.
static const char *const dropped_labels[] = {"pid",     "process", "thread", "gvl_holder",
                                             "feature", "service", NULL};

struct packer {
    const char *service;
    const struct labels *extra;
    GPtrArray *requests;
    int64_t parts;
};

static void copy_row(struct profile *to, const struct profile *from, size_t index,
                     const struct labels *labels)
{
    const struct profile_row *row = profile_row(from, index);
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(from));
    const bool is_cut = nodes[row->stack].depth > MAX_DEPTH;
    const struct frame *gap = is_cut ? frame_get_marker(FRAME_TRUNCATED) : NULL;
    const struct frame *frames[MAX_DEPTH];
    uint32_t depth = 0;

    for (uint32_t id = row->stack; id != STACK_EMPTY; id = nodes[id].parent) {
        if (!is_cut || depth < MAX_DEPTH - ROOT_FRAMES - 1 || nodes[id].depth <= ROOT_FRAMES)
            frames[depth++] = nodes[id].frame;
        else if (depth < MAX_DEPTH - ROOT_FRAMES)
            frames[depth++] = gap;
    }

    struct sample sample = profile_row_as_sample(row);
    sample.labels = labels;
    sample.depth = depth;
    sample.frames = frames;
    profile_add(to, &sample);
    if (gap)
        frame_unref(gap);
}

static const struct labels *series_labels(const struct packer *packer,
                                          const struct profile_type *type)
{
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct label));
    // Without an instance, two hosts' profiles of one moment would be taken for copies.
    const struct label ours[] = {
        {"__name__", type->pushed_name ? type->pushed_name : type->name},
        {"__delta__", "false"},
        {"service_name", packer->service},
        {"instance", g_get_host_name()},
    };

    g_array_append_vals(items, ours, G_N_ELEMENTS(ours));
    g_array_append_vals(items, packer->extra->items, (guint)packer->extra->count);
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

// Parts with one time would be taken for copies too. False if these rows are too large for one.
static bool pack_rows(struct packer *packer, const struct profile *profile, size_t start,
                      size_t count)
{
    struct profile_header header = *profile_header(profile);

    header.time_ns += packer->parts * NS_PER_MS;
    g_autoptr(profile_t) part = profile_new(&header);
    for (size_t i = start; i < start + count; i++)
        copy_row(part, profile, i, profile_row(profile, i)->labels);

    g_autoptr(GBytes) pprof =
        pprof_encode(part, &(struct format_options){.audience = AUDIENCE_SCRAPER});
    if (gzip_expanded_size(pprof) > MAX_SIZE && count > 1)
        return false;

    g_autoptr(const_labels) labels = series_labels(packer, header.type);
    g_ptr_array_add(packer->requests, wrap(pprof, labels));
    packer->parts++;
    return true;
}

static void pack_service(void *service, void *profile, void *data)
{
    struct packer *packer = data;
    size_t step = MAX_SAMPLES;

    packer->service = service;
    packer->parts = 0;
    for (size_t start = 0; start < profile_row_count(profile);) {
        const size_t count = MIN(step, profile_row_count(profile) - start);

        if (pack_rows(packer, profile, start, count))
            start += count;
        else
            step = count / 2;
    }
}

void push_requests_make(const struct profile *profile, const struct labels *extra,
                        GPtrArray *requests)
{
    g_autoptr(GHashTable) by_service =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)profile_free);
    const char *fixed = labels_find(extra, "service_name");

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct labels *own = profile_row(profile, i)->labels;
        const char *service = fixed ? fixed : labels_find(own, "service");
        g_autoptr(const_labels) labels = labels_without(own, dropped_labels);

        service = service ? service : NO_SERVICE;
        if (!g_hash_table_contains(by_service, service))
            g_hash_table_insert(by_service, (void *)service, profile_new(profile_header(profile)));
        copy_row(g_hash_table_lookup(by_service, service), profile, i, labels);
    }
    g_hash_table_foreach(by_service, pack_service,
                         &(struct packer){.extra = extra, .requests = requests});
}
