#include "base/sink.h"

struct sink sink_to(sink_write_fn *write, void *data)
{
    return (struct sink){.text = g_string_new(NULL), .write = write, .data = data};
}

struct sink sink_to_memory(void)
{
    return sink_to(NULL, NULL);
}

void sink_clear(struct sink *sink)
{
    if (sink->text)
        g_string_free(g_steal_pointer(&sink->text), TRUE);
    g_clear_error(&sink->error);
}

bool sink_flush(struct sink *sink)
{
    if (sink->write && !sink->error && sink->text->len > 0) {
        g_autoptr(GBytes) chunk = g_bytes_new_static(sink->text->str, sink->text->len);

        sink->write(chunk, sink->data, &sink->error);
    }
    if (sink->write || sink->error)
        g_string_truncate(sink->text, 0);
    return !sink->error;
}

void sink_append_integer(struct sink *sink, int64_t value)
{
    char digits[sizeof("-9223372036854775808")];
    size_t start = sizeof(digits);
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    do
        digits[--start] = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        digits[--start] = '-';
    for (; start < sizeof(digits); start++)
        g_string_append_c(sink->text, digits[start]);
}

bool sink_finish(struct sink *sink, GError **error)
{
    if (sink_flush(sink))
        return true;
    g_propagate_error(error, g_error_copy(sink->error));
    return false;
}

GBytes *sink_take(struct sink *sink)
{
    return sink->error ? NULL : g_string_free_to_bytes(g_steal_pointer(&sink->text));
}
