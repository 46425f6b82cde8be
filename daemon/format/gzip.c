#include "format/gzip.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) // the 16 asks for gzip's header rather than zlib's
#define MEMORY_LEVEL     8
#define HEADER_SIZE      10
#define FLAGS_OFFSET     3
#define HAS_EXTRA        4
// An extra field is its size, then subfields: two letters, a size and the data.
#define NOTE_OFFSET (HEADER_SIZE + 6)
#define CHUNK_SIZE  16384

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

GBytes *gzip_finish(struct gzip *gzip)
{
    deflate_input(gzip, Z_FINISH);
    deflateEnd(&gzip->stream);

    GBytes *output = g_byte_array_free_to_bytes(gzip->output);
    g_free(gzip);
    return output;
}

bool gzip_is_one(GBytes *file)
{
    gsize size = 0;
    const uint8_t *data = g_bytes_get_data(file, &size);

    return size >= 2 && data[0] == 0x1f && data[1] == 0x8b;
}

// Returns zlib's last status.
static int inflate_all(z_stream *stream, GByteArray *output, size_t limit)
{
    int status = Z_OK;

    while (status == Z_OK && output->len <= limit) {
        const guint size = output->len;

        stream->next_out = g_byte_array_set_size(output, size + 4 * CHUNK_SIZE)->data + size;
        stream->avail_out = 4 * CHUNK_SIZE;
        status = inflate(stream, Z_NO_FLUSH);
        g_byte_array_set_size(output, output->len - stream->avail_out);
        if (status == Z_STREAM_END && stream->avail_in > 0)
            status = inflateReset(stream);
    }
    return status;
}

GBytes *gzip_expand(GBytes *file, size_t limit, GError **error)
{
    z_stream stream = {.next_in = g_bytes_get_data(file, NULL),
                       .avail_in = (uInt)g_bytes_get_size(file)};
    g_autoptr(GByteArray) output = g_byte_array_new();

    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        g_error("out of memory for gzip");
    const int status = inflate_all(&stream, output, limit);
    if (output->len > limit)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it is too large: the limit is %zu MiB, decompressed", limit >> 20);
    else if (status == Z_BUF_ERROR)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is cut short");
    else if (status != Z_STREAM_END)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged: %s",
                    stream.msg ? stream.msg : "bad gzip");
    inflateEnd(&stream);
    return status == Z_STREAM_END && output->len <= limit
               ? g_byte_array_free_to_bytes(g_steal_pointer(&output))
               : NULL;
}

size_t gzip_expanded_size(GBytes *file)
{
    uint32_t size;

    memcpy(&size,
           (const uint8_t *)g_bytes_get_data(file, NULL) + g_bytes_get_size(file) - sizeof(size),
           sizeof(size));
    return GUINT32_FROM_LE(size);
}

GBytes *gzip_with_note(GBytes *file, GBytes *note)
{
    const uint8_t *data = g_bytes_get_data(file, NULL);
    const size_t size = g_bytes_get_size(note);
    const uint8_t field[] = {(size + 4) & 0xff, (size + 4) >> 8, 'R', 'L', size & 0xff, size >> 8};
    GByteArray *copy = g_byte_array_append(g_byte_array_new(), data, HEADER_SIZE);

    copy->data[FLAGS_OFFSET] |= HAS_EXTRA;
    g_byte_array_append(copy, field, sizeof(field));
    g_byte_array_append(copy, g_bytes_get_data(note, NULL), (guint)size);
    g_byte_array_append(copy, data + HEADER_SIZE, (guint)g_bytes_get_size(file) - HEADER_SIZE);
    return g_byte_array_free_to_bytes(copy);
}

GBytes *gzip_note(GBytes *file_start)
{
    gsize available = 0;
    const uint8_t *data = g_bytes_get_data(file_start, &available);

    if (available < NOTE_OFFSET || !(data[FLAGS_OFFSET] & HAS_EXTRA) ||
        memcmp(data + HEADER_SIZE + 2, "RL", 2) != 0)
        return NULL;

    const size_t size = data[NOTE_OFFSET - 2] | (size_t)data[NOTE_OFFSET - 1] << 8;
    return size <= available - NOTE_OFFSET ? g_bytes_new_from_bytes(file_start, NOTE_OFFSET, size)
                                           : NULL;
}
