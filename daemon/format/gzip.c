#include "format/gzip.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16) // the 16 asks for gzip's header rather than zlib's
#define MEMORY_LEVEL     8
#define OS_UNIX          3 // what zlib writes when it is given no header
#define CHUNK_SIZE       16384
#define NOTE_ID          "RL"

// A header's extra field is a list of these, each followed by its data. The note is the first.
struct subfield {
    char id[2];
    uint16_t size; // little-endian
};

struct gzip {
    z_stream stream;
    gz_header header; // zlib keeps a pointer to it
    GByteArray *output;
};

static void set_note(struct gzip *gzip, GBytes *note)
{
    gsize size = 0;
    const uint8_t *data = g_bytes_get_data(note, &size);
    const struct subfield field = {{NOTE_ID[0], NOTE_ID[1]}, GUINT16_TO_LE(size)};
    GByteArray *extra = g_byte_array_new();

    g_byte_array_append(extra, (const uint8_t *)&field, sizeof(field));
    g_byte_array_append(extra, data, (guint)size);
    gzip->header = (gz_header){.os = OS_UNIX, .extra_len = extra->len};
    gzip->header.extra = g_byte_array_free(extra, FALSE);
    deflateSetHeader(&gzip->stream, &gzip->header);
}

struct gzip *gzip_new(GBytes *note)
{
    struct gzip *gzip = g_new0(struct gzip, 1);

    // Stacks repeat so much that the slower levels gain little. Only a lack of memory can fail
    // here, and that is fatal throughout GLib too.
    if (deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory for gzip");
    if (note)
        set_note(gzip, note);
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
    g_free(gzip->header.extra);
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

// False if the header is damaged or cut short.
static bool read_header(GBytes *file_start, gz_header *header)
{
    uint8_t no_output = 0;
    z_stream stream = {.next_in = g_bytes_get_data(file_start, NULL),
                       .avail_in = (uInt)g_bytes_get_size(file_start),
                       .next_out = &no_output};

    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        g_error("out of memory for gzip");
    inflateGetHeader(&stream, header);
    inflate(&stream, Z_BLOCK); // stops where the header ends
    inflateEnd(&stream);
    return header->done == 1;
}

GBytes *gzip_note(GBytes *file_start)
{
    // Room for any extra field that is whole, so that zlib never cuts one.
    const uInt room = (uInt)MIN(g_bytes_get_size(file_start), UINT16_MAX);
    g_autofree uint8_t *extra = g_malloc(room);
    gz_header header = {.extra = extra, .extra_max = room};
    struct subfield field;

    if (!read_header(file_start, &header) || !header.extra || header.extra_len < sizeof(field))
        return NULL;
    memcpy(&field, extra, sizeof(field));

    const size_t size = GUINT16_FROM_LE(field.size);
    if (memcmp(field.id, NOTE_ID, sizeof(field.id)) != 0 || size > header.extra_len - sizeof(field))
        return NULL;
    return g_bytes_new(extra + sizeof(field), size);
}
