// Where output of any length goes, a chunk at a time. Its writer appends to `text`, and calls
// sink_drain() after each item. Once that has failed, whatever is appended is dropped.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#define SINK_CHUNK_SIZE (64U << 10)

// It may block, and may not keep `chunk`. If it fails, it sets `error` and is not called again.
typedef bool sink_write_fn(GBytes *chunk, void *data, GError **error);

typedef struct sink {
    GString *text; // not yet passed on
    sink_write_fn *write;
    void *data;
    GError *error; // the first failure; a writer may set it too
} sink_t;

struct sink sink_to(sink_write_fn *write, void *data);
// It passes nothing on, but keeps all for sink_take().
struct sink sink_to_memory(void);
void sink_clear(struct sink *sink);

// These pass `text` on: always, or only if it has grown to a chunk. False once the sink has failed.
bool sink_flush(struct sink *sink);
static inline bool sink_drain(struct sink *sink)
{
    return sink->text->len < SINK_CHUNK_SIZE ? !sink->error : sink_flush(sink);
}

// In decimal, several times faster than printf().
void sink_append_integer(struct sink *sink, int64_t value);

// Passes the rest on, and gives the first failure.
bool sink_finish(struct sink *sink, GError **error);
// All that a sink to memory was given; NULL if it has failed. The sink can then only be cleared.
GBytes *sink_take(struct sink *sink);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sink_t, sink_clear)
