#include "push/pusher.h"

#include "base/clock.h"
#include "base/log.h"
#include "push/failure_log.h"
#include "push/progress_file.h"

#define MAX_BACKLOG_BYTES (16 << 20)
#define MEMORY_SHARE      16 // the backlog may take one part in this many of --max-memory
#define STOP_GRACE_NS     (2 * NS_PER_SECOND)
#define MAX_STOP_FAILURES 3 // of each sender

// One for each lane, so that a request that hangs at every try holds up no stream that works.
struct sender {
    struct pusher *pusher;
    enum push_lane lane;
    struct push_client *client;
    GThread *thread;
};

struct pusher {
    struct push_labelling *labelling;
    struct sender senders[LANE_COUNT];
    struct backlog *backlog;
    struct catch_up *catch_up;
    struct progress_file *progress_file; // NULL without history
    _Atomic int64_t deadline_ns;         // INT64_MAX until it is to stop

    // Under the backlog's lock.
    struct server_backoff backoff;
    struct failure_log log;
};

struct pusher *pusher_new(const struct push_settings *settings, GError **error)
{
    struct pusher *pusher = g_new0(struct pusher, 1);

    pusher->deadline_ns = INT64_MAX;
    pusher->labelling = push_labelling_new(settings->labels, settings->dropped_labels, error);

    bool is_sound = pusher->labelling != NULL;
    for (enum push_lane lane = 0; lane < LANE_COUNT && is_sound; lane++) {
        pusher->senders[lane] =
            (struct sender){pusher, lane, .client = push_client_new(settings, error)};
        is_sound = pusher->senders[lane].client != NULL;
    }
    if (!is_sound)
        g_clear_pointer(&pusher, pusher_free);
    return pusher;
}

static bool is_stopping(const struct pusher *pusher)
{
    return pusher->deadline_ns != INT64_MAX;
}

static void save_progress(const struct pusher *pusher)
{
    if (pusher->progress_file)
        progress_file_put(pusher->progress_file, backlog_progress(pusher->backlog));
}

// INT64_MAX if it is not this sender's to send. At a stop there is no time to wait, and each stream
// gets one last try from either.
static int64_t ready_ns(const struct sender *sender, const struct push_stream *stream)
{
    const struct pusher *pusher = sender->pusher;

    if (!stream->batches.length || stream->is_sending)
        return INT64_MAX;
    if (is_stopping(pusher))
        return stream->backoff.failures &&
                       stream->backoff.tried_ns > pusher->deadline_ns - STOP_GRACE_NS
                   ? INT64_MAX
                   : 0;
    return backoff_lane(&stream->backoff) == sender->lane
               ? backoff_ready_ns(&pusher->backoff, &stream->backoff)
               : INT64_MAX;
}

// If none is ready, `*next_ns` says when one will be.
static struct push_stream *choose_stream(const struct sender *sender, int64_t *next_ns)
{
    const GPtrArray *streams = sender->pusher->backlog->streams;
    const int64_t now_ns = clock_now_ns();
    struct push_stream *chosen = NULL;

    *next_ns = INT64_MAX;
    for (guint i = 0; i < streams->len; i++) {
        struct push_stream *stream = streams->pdata[i];
        const int64_t from_ns = ready_ns(sender, stream);

        *next_ns = MIN(*next_ns, from_ns);
        if (from_ns <= now_ns &&
            (!chosen ||
             backoff_goes_before(&sender->pusher->backoff, &stream->backoff, &chosen->backoff)))
            chosen = stream;
    }
    return chosen;
}

// It lets go of the lock meanwhile.
static enum delivery send_next(const struct sender *sender, struct push_stream *stream)
{
    struct pusher *pusher = sender->pusher;
    const struct push_request *request = backlog_begin_sending(stream);
    struct push_attempt attempt = {.service = stream->service,
                                   .expanded_size = request->expanded_size,
                                   .began_ns = clock_now_ns()};

    g_mutex_unlock(&pusher->backlog->lock);
    attempt.result = push_client_send(sender->client, request->body, &pusher->deadline_ns);
    g_mutex_lock(&pusher->backlog->lock);

    attempt.ended_ns = clock_now_ns();
    failure_log_note(&pusher->log, &pusher->backoff, stream, &attempt);
    backoff_note(&pusher->backoff, &stream->backoff, &attempt);
    backlog_end_sending(pusher->backlog, stream, attempt.result.delivery);
    if (attempt.result.delivery != DELIVERY_LATER)
        save_progress(pusher);
    g_free(attempt.result.reason);
    return attempt.result.delivery;
}

static void *run_sender(void *data)
{
    const struct sender *sender = data;
    const struct pusher *pusher = sender->pusher;
    struct backlog *backlog = pusher->backlog;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&backlog->lock);

    for (int failures = 0; failures < MAX_STOP_FAILURES && clock_now_ns() < pusher->deadline_ns;) {
        int64_t next_ns;
        struct push_stream *stream = choose_stream(sender, &next_ns);

        if (stream)
            failures += send_next(sender, stream) == DELIVERY_LATER && is_stopping(pusher);
        else if (is_stopping(pusher))
            break;
        else if (next_ns == INT64_MAX)
            g_cond_wait(&backlog->changed, &backlog->lock);
        else
            clock_wait_until(&backlog->changed, &backlog->lock, next_ns);
    }
    return NULL;
}

void pusher_start(struct pusher *pusher, const char *directory,
                  const bool kinds[PROFILE_TYPE_COUNT])
{
    g_autoptr(push_progress_t) earlier = directory ? progress_file_read(directory) : NULL;

    pusher->backlog = backlog_new(MIN(MAX_BACKLOG_BYTES, memory_budget_limit() / MEMORY_SHARE),
                                  directory != NULL);
    backlog_resume(pusher->backlog, earlier, kinds, clock_epoch_ms());
    pusher->progress_file = directory ? progress_file_open(directory) : NULL;
    save_progress(pusher);
    for (enum push_lane lane = 0; lane < LANE_COUNT; lane++)
        pusher->senders[lane].thread = g_thread_new("push", run_sender, &pusher->senders[lane]);
}

void pusher_start_catching_up(struct pusher *pusher, struct push_history history)
{
    pusher->catch_up = catch_up_start(pusher->backlog, pusher->labelling, &history);
}

void pusher_stop_catching_up(struct pusher *pusher)
{
    g_clear_pointer(&pusher->catch_up, catch_up_stop);
}

static void stop(struct pusher *pusher)
{
    struct backlog *backlog = pusher->backlog;

    pusher_stop_catching_up(pusher);
    g_mutex_lock(&backlog->lock);
    pusher->deadline_ns = clock_now_ns() + STOP_GRACE_NS;
    g_cond_broadcast(&backlog->changed);
    g_mutex_unlock(&backlog->lock);
    for (enum push_lane lane = 0; lane < LANE_COUNT; lane++)
        g_thread_join(pusher->senders[lane].thread);

    if (!backlog->has_history && backlog_request_count(backlog))
        log_line("warning: profiles that were not pushed are dropped: %u",
                 backlog_request_count(backlog));
    else if (backlog_totals(backlog, clock_epoch_ms()).behind_seconds)
        log_line("warning: some profiles were not pushed; a start within the hour sends them from "
                 "history");
    save_progress(pusher);
    g_clear_pointer(&pusher->progress_file, progress_file_close);
    backlog_free(backlog);
}

void pusher_free(struct pusher *pusher)
{
    if (!pusher)
        return;
    if (pusher->backlog)
        stop(pusher);
    for (enum push_lane lane = 0; lane < LANE_COUNT; lane++)
        g_clear_pointer(&pusher->senders[lane].client, push_client_free);
    push_labelling_free(pusher->labelling);
    g_free(pusher);
}

static void add_profile(struct pusher *pusher, const struct profile *profile)
{
    const struct profile_header *header = profile_header(profile);
    g_autoptr(GPtrArray) batches = push_batches_make(profile, pusher->labelling, NULL);
    struct backlog *backlog = pusher->backlog;
    int64_t *through_ms = &backlog->through_ms[header->type->kind];
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&backlog->lock);

    while (batches->len)
        backlog_add(backlog, g_ptr_array_steal_index_fast(batches, 0));
    *through_ms = MAX(*through_ms, (header->time_ns + header->duration_ns) / NS_PER_MS);
    backlog_trim(backlog, clock_epoch_ms());
    save_progress(pusher);
}

void pusher_add(struct pusher *pusher, const struct window *window)
{
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (window->profiles[kind])
            add_profile(pusher, window->profiles[kind]);
    }
}

struct push_totals pusher_totals(struct pusher *pusher)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pusher->backlog->lock);

    return backlog_totals(pusher->backlog, clock_epoch_ms());
}
