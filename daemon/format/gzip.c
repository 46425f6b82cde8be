#include "format/gzip.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) // the 16 asks for gzip's header rather than zlib's
#define MEMORY_LEVEL     8
#define CHUNK_SIZE       16384

struct gzip {
    z_stream stream;
    GByteArray *output;
};

struct gzip *gzip_new(void)
{
    struct gzip *gzip = g_new0(struct gzip, 1);

    // Stacks repeat so much that the slower levels gain little. Only a lack of memory can fail
    // here, and that is fatal throughout GLib too.
    if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory for gzip");
    gzip->output = g_byte_array_new();
    return gzip;
}

static void deflate_input(struct gzip *gzip, int flush)
{
    uint8_t chunk[CHUNK_SIZE];

    do {
        gzip->stream.next_out = chunk;
        gzip->stream.avail_out = sizeof(chunk);
        deflate(&gzip->stream, flush);
        g_byte_array_append(gzip->output, chunk, sizeof(chunk) - gzip->stream.avail_out);
    } while (gzip->stream.avail_out == 0);
    gzip->stream.next_out = NULL;
}

void gzip_write(struct gzip *gzip, const uint8_t *data, size_t size)
{
    gzip->stream.next_in = data;
    gzip->stream.avail_in = (uInt)size;
    deflate_input(gzip, Z_NO_FLUSH);
}

void gzip_take_output(struct gzip *gzip, GString *to)
{
    if (gzip->output->len > 0)
        g_string_append_len(to, (const char *)gzip->output->data, gzip->output->len);
    g_byte_array_set_size(gzip->output, 0);
}

GBytes *gzip_finish(struct gzip *gzip)
{
    deflate_input(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);

    GBytes *output = g_byte_array_free_to_bytes(gzip->output);
    g_free(gzip);
    return output;
}

size_t gzip_expanded_size(GBytes *file)
{
    uint32_t size;

    memcpy(&size,
           (const uint8_t *)g_bytes_get_data(file, NULL) + g_bytes_get_size(file) - sizeof(size),
           sizeof(size));
    return GUINT32_FROM_LE(size);
}
