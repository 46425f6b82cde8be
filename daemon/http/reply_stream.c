#include "http/reply_stream.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/error.h"

#define BUFFER_SIZE (128U << 10)
#define SLOW_NS     (2 * NS_PER_SECOND)

// Counted by reference: the encoder may outlive its connection, and even the server.
struct reply_stream {
    // The encoder's, until it is done:
    GBytes *body; // or else these three
    struct shared_profile *shared;
    const struct format *format;
    struct format_options options;
    struct memory_claim claim;

    int client_fd;
    ssize_t size;

    // Under the lock:
    GCond changed;
    char *buffer;
    size_t written; // both start over once all has been read
    size_t read;
    int64_t last_read_ns;
    int64_t waited_ns;
    int64_t waiting_since_ns; // 0 unless the encoder is waiting for the client
    bool is_cut;
    bool is_done; // and its memory is free
    GError *error;
};

static GMutex lock;
static GQueue open_streams;

static void stream_clear(void *data)
{
    struct reply_stream *stream = data;

    g_free(stream->buffer);
    g_clear_error(&stream->error);
    g_cond_clear(&stream->changed);
    memory_claim_clear(&stream->claim);
}

static void stream_unref(struct reply_stream *stream)
{
    g_atomic_rc_box_release_full(stream, stream_clear);
}

static void wait_for_client(struct reply_stream *stream)
{
    stream->waiting_since_ns = clock_now_ns();
    while (stream->written == BUFFER_SIZE && !stream->is_cut)
        g_cond_wait(&stream->changed, &lock);
    stream->waited_ns += clock_now_ns() - stream->waiting_since_ns;
    stream->waiting_since_ns = 0;
}

static bool set_cut_error(GError **error)
{
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_CANCELLED, "the reply was cut off");
    return false;
}

static bool write_chunk(GBytes *chunk, void *data, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    struct reply_stream *stream = data;
    gsize size = 0;
    const char *bytes = g_bytes_get_data(chunk, &size);

    for (size_t done = 0; done < size;) {
        wait_for_client(stream);
        if (stream->is_cut)
            return set_cut_error(error);

        const size_t part = MIN(size - done, BUFFER_SIZE - stream->written);
        memcpy(stream->buffer + stream->written, bytes + done, part);
        stream->written += part;
        done += part;
        g_cond_broadcast(&stream->changed);
    }
    return true;
}

static void write_profile(struct reply_stream *stream, GError **error)
{
    g_auto(sink_t) sink = sink_to(write_chunk, stream);

    format_write(stream->format, stream->shared->profile, false, &stream->options, &sink);
    sink_finish(&sink, error);
}

static void release_source(struct reply_stream *stream)
{
    g_clear_pointer(&stream->body, g_bytes_unref);
    g_clear_pointer(&stream->shared, shared_profile_unref);
    memory_claim_force(&stream->claim, BUFFER_SIZE);
}

static void *encode(void *data)
{
    struct reply_stream *stream = data;
    GError *error = NULL;

    if (stream->body)
        write_chunk(stream->body, stream, &error);
    else
        write_profile(stream, &error);
    release_source(stream);

    g_mutex_lock(&lock);
    stream->error = error;
    stream->is_done = true;
    g_cond_broadcast(&stream->changed);
    g_mutex_unlock(&lock);
    stream_unref(stream);
    return NULL;
}

static bool wait_for_output(struct reply_stream *stream, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    g_queue_push_tail(&open_streams, stream);
    while (!stream->is_done && !stream->is_cut && stream->written < BUFFER_SIZE)
        g_cond_wait(&stream->changed, &lock);
    if (stream->is_cut)
        return set_cut_error(error);
    if (stream->error) {
        g_propagate_error(error, g_error_copy(stream->error));
        return false;
    }
    stream->last_read_ns = clock_now_ns();
    if (stream->is_done)
        stream->size = (ssize_t)stream->written;
    return true;
}

// Takes what `source` holds.
static struct reply_stream *start(const struct reply_stream *source, GError **error)
{
    struct reply_stream *stream = g_atomic_rc_box_new(struct reply_stream);
    g_autoptr(GError) failure = NULL;

    *stream = *source;
    stream->buffer = g_malloc(BUFFER_SIZE);
    g_cond_init(&stream->changed);

    GThread *thread =
        g_thread_try_new("encoder", encode, g_atomic_rc_box_acquire(stream), &failure);
    if (thread) {
        g_thread_unref(thread);
        if (wait_for_output(stream, error))
            return stream;
    } else {
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_ROOM, "%s", failure->message);
        release_source(stream);
        stream_unref(stream);
    }
    reply_stream_close(stream);
    return NULL;
}

struct reply_stream *reply_stream_start(struct shared_profile *shared, const struct format *format,
                                        const struct format_options *options,
                                        struct memory_claim *claim, int client_fd, GError **error)
{
    const struct reply_stream source = {
        .shared = shared_profile_ref(shared),
        .format = format,
        .options = *options,
        .claim = *claim,
        .client_fd = client_fd,
        .size = REPLY_STREAM_SIZE_UNKNOWN,
    };

    *claim = (struct memory_claim){0};
    return start(&source, error);
}

// It may use the reserve, so that /metrics still answers when profiles have taken all the rest.
struct reply_stream *reply_stream_of_bytes(GBytes *body, int client_fd, GError **error)
{
    struct reply_stream source = {.client_fd = client_fd, .size = (ssize_t)g_bytes_get_size(body)};

    if (!memory_claim_stretch(&source.claim, source.size, BUFFER_SIZE, error))
        return NULL;
    source.body = g_bytes_ref(body);
    return start(&source, error);
}

ssize_t reply_stream_size(const struct reply_stream *stream)
{
    return stream->size;
}

ssize_t reply_stream_read(struct reply_stream *stream, char *bytes, size_t room)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    while (stream->written == 0 && !stream->is_done && !stream->is_cut)
        g_cond_wait(&stream->changed, &lock);
    if (stream->is_cut || stream->error)
        return -1;

    const size_t part = MIN(room, stream->written - stream->read);
    memcpy(bytes, stream->buffer + stream->read, part);
    stream->read += part;
    stream->last_read_ns = clock_now_ns();
    if (stream->read == stream->written) {
        stream->read = stream->written = 0;
        g_cond_broadcast(&stream->changed);
    }
    return (ssize_t)part;
}

void reply_stream_close(struct reply_stream *stream)
{
    g_mutex_lock(&lock);
    g_queue_remove(&open_streams, stream);
    stream->is_cut = true;
    g_cond_broadcast(&stream->changed);
    g_mutex_unlock(&lock);
    stream_unref(stream);
}

static int64_t time_waited_ns(const struct reply_stream *stream)
{
    return stream->waited_ns +
           (stream->waiting_since_ns ? clock_now_ns() - stream->waiting_since_ns : 0);
}

unsigned reply_streams_count_slow(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    unsigned count = 0;

    for (const GList *link = open_streams.head; link; link = link->next) {
        const struct reply_stream *stream = link->data;
        const bool is_stalled = stream->is_done && stream->last_read_ns &&
                                clock_now_ns() - stream->last_read_ns >= SLOW_NS;

        count += is_stalled || time_waited_ns(stream) >= SLOW_NS;
    }
    return count;
}

// Connecting to no address resets the connection, and leaves its descriptor to libmicrohttpd. An
// HTTP/1.0 client would take an orderly close for the end of the reply.
static void cut(struct reply_stream *stream)
{
    (void)connect(stream->client_fd, &(struct sockaddr){.sa_family = AF_UNSPEC},
                  sizeof(struct sockaddr));
    stream->is_cut = true;
    g_cond_broadcast(&stream->changed);
}

bool reply_streams_cut_slowest(void)
{
    struct reply_stream *slowest = NULL;

    g_mutex_lock(&lock);
    for (const GList *link = open_streams.head; link; link = link->next) {
        struct reply_stream *stream = link->data;

        if (stream->waiting_since_ns && !stream->is_cut &&
            time_waited_ns(stream) >= (slowest ? time_waited_ns(slowest) : SLOW_NS))
            slowest = stream;
    }
    if (slowest)
        cut(g_atomic_rc_box_acquire(slowest));
    while (slowest && !slowest->is_done)
        g_cond_wait(&slowest->changed, &lock);
    g_mutex_unlock(&lock);

    if (!slowest)
        return false;
    stream_unref(slowest);
    return true;
}

void reply_streams_cut_all(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    for (const GList *link = open_streams.head; link; link = link->next)
        cut(link->data);
}
