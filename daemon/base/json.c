#include "base/json.h"

#define SIGNIFICANT_DIGITS 15 // so that 0.1 is not 0.10000000000000001

static int append(const char *part, size_t size, void *text)
{
    g_string_append_len(text, part, (gssize)size);
    return 0;
}

GBytes *json_finish(json_t *root, size_t flags)
{
    GString *text = g_string_new(NULL);

    json_dump_callback(root, append, text,
                       flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
    json_decref(root);
    return g_string_free_to_bytes(g_string_append_c(text, '\n'));
}
