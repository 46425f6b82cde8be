#include "http/reply_body.h"

#include "http/reply_stream.h"

#define STREAM_BLOCK_SIZE (32U << 10)
// The limit on connections bounds these well enough, and errors and /healthz are among them.
#define SMALL_BODY_SIZE (32U << 10)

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

static struct MHD_Response *response_of_bytes(GBytes *bytes)
{
    gsize size = 0;
    void *body = g_bytes_unref_to_data(bytes, &size);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(size, body, g_free);

    if (!response)
        g_free(body);
    return response;
}

struct MHD_Response *reply_body_to_response(struct reply *reply, int client_fd, bool is_head)
{
    if (reply->body && g_bytes_get_size(reply->body) > SMALL_BODY_SIZE) {
        g_autoptr(GError) error = NULL;

        reply->stream = reply_stream_of_bytes(reply->body, client_fd, &error);
        if (!reply->stream) {
            reply_clear(reply);
            *reply = reply_error(error);
        }
    }
    return reply->stream ? response_of_stream(g_steal_pointer(&reply->stream), is_head)
                         : response_of_bytes(g_steal_pointer(&reply->body));
}
