#include "http/reply_body.h"

#include "http/reply_stream.h"

#define STREAM_BLOCK_SIZE (32U << 10)
// The limit on connections bounds these well enough, and errors and /healthz are among them.
#define SMALL_BODY_SIZE (32U << 10)

struct held_body {
    GBytes *bytes;
    struct memory_claim claim;
};

static ssize_t read_stream(void *stream, G_GNUC_UNUSED uint64_t position, char *bytes, size_t room)
{
    const ssize_t size = reply_stream_read(stream, bytes, room);

    if (size < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    return size > 0 ? size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void close_stream(void *stream)
{
    reply_stream_close(stream);
}

static struct MHD_Response *response_of_stream(struct reply_stream *stream, bool is_head)
{
    const ssize_t size = reply_stream_size(stream);
    struct MHD_Response *response = MHD_create_response_from_callback(
        size == REPLY_STREAM_SIZE_UNKNOWN ? MHD_SIZE_UNKNOWN : (uint64_t)size, STREAM_BLOCK_SIZE,
        read_stream, stream, close_stream);

    if (!response)
        reply_stream_close(stream);
    // libmicrohttpd 0.9.75 sends a last chunk even after HEAD, which spoils the next reply.
    else if (is_head && size == REPLY_STREAM_SIZE_UNKNOWN)
        MHD_set_response_options(response, MHD_RF_HTTP_1_0_COMPATIBLE_STRICT, MHD_RO_END);
    return response;
}

static void release_body(void *data)
{
    struct held_body *body = data;

    g_bytes_unref(body->bytes);
    memory_claim_clear(&body->claim);
    g_free(body);
}

struct MHD_Response *reply_body_to_response(struct reply *reply, bool is_head)
{
    if (reply->stream)
        return response_of_stream(g_steal_pointer(&reply->stream), is_head);

    struct held_body *body = g_new0(struct held_body, 1);
    g_autoptr(GError) error = NULL;
    gsize size = g_bytes_get_size(reply->body);

    // From the reserve, so that /metrics still answers when profiles have taken all the rest.
    if (size > SMALL_BODY_SIZE && !memory_claim_stretch(&body->claim, (int64_t)size, 0, &error)) {
        reply_clear(reply);
        *reply = reply_error(error);
    }
    body->bytes = g_steal_pointer(&reply->body);

    void *data = (void *)g_bytes_get_data(body->bytes, &size);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback_cls(size, data, release_body, body);
    if (!response)
        release_body(body);
    return response;
}
