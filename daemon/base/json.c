#include "base/json.h"

#define SIGNIFICANT_DIGITS 15 // so that 0.1 is not 0.10000000000000001

static int append(const char *part, size_t size, void *data)
{
    struct sink *sink = data;

    g_string_append_len(sink->text, part, (gssize)size);
    return sink_drain(sink) ? 0 : -1;
}

void json_write(struct sink *sink, json_t *value, size_t flags)
{
    json_dump_callback(value, append, sink,
                       flags | JSON_ENCODE_ANY | JSON_ENSURE_ASCII |
                           JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
    json_decref(value);
}

bool json_start_item(struct sink *sink, size_t index)
{
    if (index > 0)
        g_string_append_c(sink->text, ',');
    return sink_drain(sink);
}

GBytes *json_finish(json_t *root, size_t flags)
{
    g_auto(sink_t) sink = sink_to_memory();

    json_write(&sink, root, flags);
    g_string_append_c(sink.text, '\n');
    return sink_take(&sink);
}
