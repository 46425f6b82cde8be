#include "profile/path_ends.h"

#include <string.h>

// A path of thousands of parts would cost their square.
#define MAX_PARTS 32

GHashTable *path_ends_new(void)
{
    return g_hash_table_new(g_str_hash, g_str_equal);
}

const char *path_end_before(const char *path, const char *end)
{
    if (end == path)
        return NULL;

    const char *slash = memrchr(path, '/', end ? (size_t)(end - path) - 1 : strlen(path));
    return slash ? slash + 1 : path;
}

void path_ends_add(GHashTable *ends, const char *path)
{
    const char *end = NULL;

    for (unsigned i = 0; i < MAX_PARTS && (end = path_end_before(path, end)); i++) {
        void *owner = NULL;

        if (!g_hash_table_lookup_extended(ends, end, NULL, &owner))
            g_hash_table_insert(ends, (void *)end, (void *)path);
        else if (owner && !g_str_equal(owner, path))
            g_hash_table_insert(ends, (void *)end, NULL);
    }
}

const char *path_ends_owner(GHashTable *ends, const char *end)
{
    return g_hash_table_lookup(ends, end);
}

const char *path_ends_shortest(GHashTable *ends, const char *path, unsigned parts)
{
    const char *end = NULL;

    for (unsigned i = 1; i <= MAX_PARTS && (end = path_end_before(path, end)); i++) {
        if (i >= parts && path_ends_owner(ends, end))
            return end;
    }
    return path;
}
