#include "format/gunzip.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"

#define GZIP_ONLY  (MAX_WBITS + 16) // the 16 asks for gzip's header rather than zlib's
#define CHUNK_SIZE (128U << 10)
#define NOTE_ID    "RL"

// A header's extra field is a list of these, each followed by its data.
struct subfield {
    char id[2];
    uint16_t size; // little-endian
};

struct gunzip {
    GBytes *file;
    z_stream stream;
    int status;         // Z_OK while there is more
    GByteArray *buffer; // NULL if the file is not gzipped
    const uint8_t *next;
    size_t size;
};

struct gunzip *gunzip_new(GBytes *file)
{
    struct gunzip *gunzip = g_new0(struct gunzip, 1);

    gunzip->file = g_bytes_ref(file);
    gunzip->next = g_bytes_get_data(file, &gunzip->size);
    gunzip->status = Z_STREAM_END;
    if (gunzip->size < 2 || gunzip->next[0] != 0x1f || gunzip->next[1] != 0x8b)
        return gunzip;

    gunzip->stream = (z_stream){.next_in = gunzip->next, .avail_in = (uInt)gunzip->size};
    gunzip->status = inflateInit2(&gunzip->stream, GZIP_ONLY);
    gunzip->buffer = g_byte_array_sized_new(CHUNK_SIZE);
    gunzip->size = 0;
    return gunzip;
}

void gunzip_free(struct gunzip *gunzip)
{
    if (!gunzip)
        return;
    if (gunzip->buffer) {
        inflateEnd(&gunzip->stream);
        g_byte_array_unref(gunzip->buffer);
    }
    g_bytes_unref(gunzip->file);
    g_free(gunzip);
}

static void refill(struct gunzip *gunzip, size_t wanted)
{
    z_stream *stream = &gunzip->stream;
    GByteArray *buffer = gunzip->buffer;

    memmove(buffer->data, gunzip->next, gunzip->size);
    g_byte_array_set_size(buffer, (guint)MAX(wanted, CHUNK_SIZE));
    stream->next_out = buffer->data + gunzip->size;
    stream->avail_out = buffer->len - (uInt)gunzip->size;
    while (gunzip->status == Z_OK && stream->avail_out > 0) {
        gunzip->status = inflate(stream, Z_NO_FLUSH);
        if (gunzip->status == Z_STREAM_END && stream->avail_in > 0)
            gunzip->status = inflateReset(stream);
    }
    gunzip->next = buffer->data;
    gunzip->size = buffer->len - stream->avail_out;
}

const uint8_t *gunzip_peek(struct gunzip *gunzip, size_t wanted, size_t *size)
{
    if (gunzip->size < wanted && gunzip->status == Z_OK)
        refill(gunzip, wanted);
    *size = gunzip->size;
    return gunzip->next;
}

void gunzip_skip(struct gunzip *gunzip, size_t size)
{
    gunzip->next += size;
    gunzip->size -= size;
}

bool gunzip_check(const struct gunzip *gunzip, GError **error)
{
    if (gunzip->status == Z_OK || gunzip->status == Z_STREAM_END)
        return true;
    if (gunzip->status == Z_BUF_ERROR)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is cut short");
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged: %s",
                    gunzip->stream.msg ? gunzip->stream.msg : "bad gzip");
    return false;
}

// False if the header is damaged or cut short.
static bool read_header(GBytes *file_start, gz_header *header)
{
    uint8_t no_output = 0;
    z_stream stream = {.next_in = g_bytes_get_data(file_start, NULL),
                       .avail_in = (uInt)g_bytes_get_size(file_start),
                       .next_out = &no_output};

    if (inflateInit2(&stream, GZIP_ONLY) != Z_OK)
        g_error("out of memory for gzip");
    inflateGetHeader(&stream, header);
    inflate(&stream, Z_BLOCK); // stops where the header ends
    inflateEnd(&stream);
    return header->done == 1;
}

GBytes *gunzip_note(GBytes *file_start)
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
