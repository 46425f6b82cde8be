#include "store/digest.h"

#include <string.h>

#include "base/json.h"
#include "format/encoders.h"
#include "format/gzip.h"

#define MAX_SERVICES  32
#define MAX_NAME_SIZE 64 // each byte may take six in JSON

static void total_clear(void *item)
{
    g_free(((struct service_total *)item)->service);
}

static GArray *new_digest(void)
{
    GArray *digest = g_array_new(FALSE, FALSE, sizeof(struct service_total));

    g_array_set_clear_func(digest, total_clear);
    return digest;
}

static int heavier_first(const void *left, const void *right)
{
    const int64_t a = ((const struct service_total *)left)->weight;
    const int64_t b = ((const struct service_total *)right)->weight;

    return (a < b) - (a > b);
}

GArray *digest_make(const struct profile *profile)
{
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    GArray *digest = new_digest();
    int64_t rest = profile_total_weight(profile);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const char *service = labels_find(row->labels, "service");

        if (!service || strlen(service) > MAX_NAME_SIZE)
            continue;
        if (!g_hash_table_contains(places, service)) {
            g_hash_table_insert(places, (void *)service, GUINT_TO_POINTER(digest->len));
            g_array_append_vals(digest, &(struct service_total){g_strdup(service), 0}, 1);
        }
        g_array_index(digest, struct service_total,
                      GPOINTER_TO_UINT(g_hash_table_lookup(places, service)))
            .weight += row->weight;
    }
    g_array_sort(digest, heavier_first);
    g_array_set_size(digest, MIN(digest->len, MAX_SERVICES));
    for (guint i = 0; i < digest->len; i++)
        rest -= g_array_index(digest, struct service_total, i).weight;
    if (rest)
        g_array_append_vals(digest, &(struct service_total){g_strdup(""), rest}, 1);
    return digest;
}

GArray *digest_read(GBytes *file_start)
{
    g_autoptr(GBytes) note = gzip_note(file_start);
    json_t *totals =
        note ? json_loadb(g_bytes_get_data(note, NULL), g_bytes_get_size(note), 0, NULL) : NULL;
    GArray *digest = new_digest();

    for (void *item = json_object_iter(totals); item; item = json_object_iter_next(totals, item))
        g_array_append_vals(
            digest,
            &(struct service_total){g_strdup(json_object_iter_key(item)),
                                    json_integer_value(json_object_iter_value(item))},
            1);
    json_decref(totals);
    return digest;
}

GBytes *digest_encode_with(const struct profile *profile)
{
    g_autoptr(GArray) digest = digest_make(profile);
    json_t *totals = json_object();

    for (guint i = 0; i < digest->len; i++) {
        const struct service_total *total = &g_array_index(digest, struct service_total, i);
        json_object_set_new(totals, total->service, json_integer(total->weight));
    }

    g_autoptr(GBytes) note = json_finish(totals, JSON_COMPACT);
    return pprof_encode_with_note(profile, &(struct format_options){.audience = AUDIENCE_SCRAPER},
                                  note);
}
