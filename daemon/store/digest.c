#include "store/digest.h"

#include <string.h>

#include "base/json.h"
#include "format/gunzip.h"

#define MAX_SERVICES  32
#define MAX_NAME_SIZE 64

static void total_clear(void *item)
{
    g_free(((struct service_total *)item)->service);
}

GArray *digest_new(void)
{
    GArray *digest = g_array_new(FALSE, FALSE, sizeof(struct service_total));

    g_array_set_clear_func(digest, total_clear);
    return digest;
}

void digest_append(GArray *digest, const char *service, int64_t weight)
{
    g_array_append_vals(digest, &(struct service_total){g_utf8_make_valid(service, -1), weight}, 1);
}

static int heavier_first(const void *left, const void *right)
{
    const int64_t a = ((const struct service_total *)left)->weight;
    const int64_t b = ((const struct service_total *)right)->weight;

    return (a < b) - (a > b);
}

GArray *digest_make(const struct row_table *rows)
{
    g_autoptr(GHashTable) places = g_hash_table_new(g_str_hash, g_str_equal);
    GArray *digest = digest_new();
    int64_t rest = 0;

    for (uint32_t i = 0; i < rows->size; i++) {
        const struct profile_row *row = &rows->entries[i].row;
        const char *service = labels_find(row->labels, "service");

        rest += row->weight;
        if (!service || strlen(service) > MAX_NAME_SIZE)
            continue;
        if (!g_hash_table_contains(places, service)) {
            g_hash_table_insert(places, (void *)service, GUINT_TO_POINTER(digest->len));
            digest_append(digest, service, 0);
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
        digest_append(digest, "", rest);
    return digest;
}

GArray *digest_read_v1(GBytes *file_start)
{
    g_autoptr(GBytes) note = gunzip_note(file_start);
    json_t *totals =
        note ? json_loadb(g_bytes_get_data(note, NULL), g_bytes_get_size(note), 0, NULL) : NULL;
    GArray *digest = digest_new();

    for (void *item = json_object_iter(totals); item; item = json_object_iter_next(totals, item))
        digest_append(digest, json_object_iter_key(item),
                      json_integer_value(json_object_iter_value(item)));
    json_decref(totals);
    return digest;
}
