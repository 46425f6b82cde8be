#include "push/backlog.h"

#include <string.h>

#include "base/log.h"
#include "profile/window.h"
#include "push/server_limits.h"

// What holds a request or a stream, in bytes. Small profiles would otherwise pass the limit.
#define REQUEST_OVERHEAD 256
#define STREAM_OVERHEAD  384
#define GAPS_SHARE       8 // they may take one part in this many
// An empty stream is kept for this long, for what its backoff knows.
#define MAX_IDLE_MS 60000
// After some two minutes of them, a request that fails may be the cause, and lets others go first.
#define MAX_FAILURES_AT_HEAD 8

static void stream_free(void *item)
{
    struct push_stream *stream = item;

    g_queue_clear_full(&stream->batches, (GDestroyNotify)push_batch_free);
    g_array_unref(stream->gaps);
    g_free(stream->service);
    g_free(stream);
}

struct backlog *backlog_new(int64_t max_bytes, bool has_history)
{
    struct backlog *backlog = g_new0(struct backlog, 1);

    g_mutex_init(&backlog->lock);
    g_cond_init(&backlog->changed);
    backlog->streams = g_ptr_array_new_with_free_func(stream_free);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        backlog->by_service[kind] = g_hash_table_new(g_str_hash, g_str_equal);
        backlog->unread[kind] = push_gaps_new();
    }
    backlog->has_history = has_history;
    backlog->max_bytes = max_bytes;
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        g_hash_table_unref(backlog->by_service[kind]);
        g_array_unref(backlog->unread[kind]);
    }
    g_ptr_array_unref(backlog->streams);
    memory_claim_clear(&backlog->claim);
    g_cond_clear(&backlog->changed);
    g_mutex_clear(&backlog->lock);
    g_free(backlog);
}

struct push_stream *backlog_stream(struct backlog *backlog, enum profile_kind kind,
                                   const char *service)
{
    struct push_stream *stream = g_hash_table_lookup(backlog->by_service[kind], service);

    if (stream)
        return stream;
    stream = g_new(struct push_stream, 1);
    *stream =
        (struct push_stream){.service = g_strdup(service), .kind = kind, .gaps = push_gaps_new()};
    g_ptr_array_add(backlog->streams, stream);
    g_hash_table_insert(backlog->by_service[kind], stream->service, stream);
    return stream;
}

void backlog_resume(struct backlog *backlog, const struct push_progress *earlier,
                    const bool kinds[PROFILE_TYPE_COUNT], int64_t now_ms)
{
    for (guint i = 0; earlier && i < earlier->owed->len; i++) {
        const struct push_owed *owed = &g_array_index(earlier->owed, struct push_owed, i);
        GArray *gaps = owed->service ? backlog_stream(backlog, owed->kind, owed->service)->gaps
                                     : backlog->unread[owed->kind];

        for (guint j = 0; j < owed->gaps->len; j++)
            push_gaps_add(gaps, g_array_index(owed->gaps, struct push_gap, j));
        // If the clock was set back, this run's windows will be there too.
        push_gaps_remove(gaps, (struct push_span){now_ms, INT64_MAX});
    }
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        const int64_t through_ms = earlier ? earlier->through_ms[kind] : 0;
        const bool is_just_ahead =
            through_ms > now_ms && through_ms < now_ms + PYROSCOPE_MAX_AGE_MS;

        if (through_ms)
            push_gaps_add(backlog->unread[kind], (struct push_gap){.span = {through_ms, now_ms}});
        if (kinds[kind])
            backlog->through_ms[kind] = is_just_ahead ? through_ms : now_ms;
    }
    backlog_trim(backlog, now_ms);
}

static struct push_gap gap_of(const struct push_batch *batch)
{
    return (struct push_gap){batch->span, batch->done};
}

struct push_progress *backlog_progress(const struct backlog *backlog)
{
    struct push_progress *progress = push_progress_new();

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        progress->through_ms[kind] = backlog->through_ms[kind];
        if (backlog->unread[kind]->len)
            push_progress_add(progress, kind, NULL, backlog->unread[kind]);
    }
    for (guint i = 0; i < backlog->streams->len; i++) {
        const struct push_stream *stream = backlog_stream_at(backlog, i);
        if (!stream->gaps->len && !stream->batches.length)
            continue;

        GArray *gaps = push_progress_add(progress, stream->kind, stream->service, stream->gaps);
        for (const GList *link = stream->batches.head; link; link = link->next)
            push_gaps_add(gaps, gap_of(link->data));
    }
    return progress;
}

struct push_totals backlog_totals(const struct backlog *backlog, int64_t now_ms)
{
    g_autoptr(push_progress_t) progress = backlog_progress(backlog);
    struct push_totals totals = backlog->totals;

    for (guint i = 0; i < progress->owed->len; i++) {
        const GArray *gaps = g_array_index(progress->owed, struct push_owed, i).gaps;
        const int64_t age_ms =
            gaps->len ? now_ms - g_array_index(gaps, struct push_gap, 0).span.from_ms : 0;

        totals.behind_seconds = MAX(totals.behind_seconds, MAX(age_ms / 1000, 1));
    }
    for (guint i = 0; i < backlog->streams->len; i++)
        totals.failing_streams += backlog_stream_at(backlog, i)->backoff.failures > 0;
    return totals;
}

guint backlog_request_count(const struct backlog *backlog)
{
    guint count = 0;

    for (guint i = 0; i < backlog->streams->len; i++) {
        for (const GList *link = backlog_stream_at(backlog, i)->batches.head; link;
             link = link->next)
            count += ((const struct push_batch *)link->data)->requests.length;
    }
    return count;
}

static void account(struct backlog *backlog, struct push_stream *stream,
                    const struct push_request *request, int sign)
{
    const int64_t size = (int64_t)g_bytes_get_size(request->body);

    backlog->totals.backlog_bytes += sign * size;
    stream->batch_bytes += sign * (size + REQUEST_OVERHEAD);
}

void backlog_add(struct backlog *backlog, struct push_batch *batch)
{
    struct push_stream *stream = backlog_stream(backlog, batch->kind, batch->service);

    for (const GList *link = batch->requests.head; link; link = link->next)
        account(backlog, stream, link->data, 1);
    stream->last_window_ms = MAX(stream->last_window_ms, batch->span.to_ms);
    g_queue_push_tail(&stream->batches, batch);
    g_cond_broadcast(&backlog->changed);
}

static void count_loss(struct backlog *backlog, int64_t *counter, int64_t count)
{
    if (count && !backlog->has_told_of_loss)
        log_line("warning: the oldest profiles that wait to be pushed are dropped: %s",
                 counter == &backlog->totals.dropped_too_old
                     ? "the server takes none over an hour old"
                     : "the backlog is full, and history does not have them");
    backlog->has_told_of_loss |= count > 0;
    *counter += count;
}

void backlog_give_up(struct backlog *backlog, struct push_stream *stream, struct push_span span)
{
    count_loss(backlog, &backlog->totals.dropped_backlog_full,
               push_gaps_remove(stream->gaps, span));
}

static void free_request(struct backlog *backlog, struct push_stream *stream,
                         struct push_request *request)
{
    account(backlog, stream, request, -1);
    push_request_free(request);
}

// Returns how many requests it still had.
static guint remove_batch(struct backlog *backlog, struct push_stream *stream, GList *link)
{
    struct push_batch *batch = link->data;
    const guint count = batch->requests.length;

    while (batch->requests.length)
        free_request(backlog, stream, g_queue_pop_head(&batch->requests));
    push_batch_free(batch);
    g_queue_delete_link(&stream->batches, link);
    return count;
}

static GList *first_not_being_sent(const struct push_stream *stream)
{
    return stream->is_sending ? stream->batches.head->next : stream->batches.head;
}

static void expire(struct backlog *backlog, int64_t now_ms)
{
    // On a mark, so that no window is left in half.
    const struct push_span old = {0, (now_ms - PYROSCOPE_MAX_AGE_MS) / WINDOW_MS * WINDOW_MS};

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++)
        push_gaps_remove(backlog->unread[kind], old);
    for (guint i = backlog->streams->len; i-- > 0;) {
        struct push_stream *stream = backlog_stream_at(backlog, i);
        int64_t count = push_gaps_remove(stream->gaps, old);

        for (GList *link = first_not_being_sent(stream), *next; link; link = next) {
            next = link->next;
            if (((const struct push_batch *)link->data)->span.from_ms < old.to_ms)
                count += remove_batch(backlog, stream, link);
        }
        count_loss(backlog, &backlog->totals.dropped_too_old, count);
        if (!stream->batches.length && !stream->gaps->len &&
            stream->last_window_ms < now_ms - MAX_IDLE_MS) {
            g_hash_table_remove(backlog->by_service[stream->kind], stream->service);
            g_ptr_array_remove_index_fast(backlog->streams, i);
        }
    }
}

static int64_t all_bytes(const struct push_stream *stream)
{
    return STREAM_OVERHEAD + (int64_t)strlen(stream->service) + stream->batch_bytes +
           (int64_t)(stream->gaps->len * sizeof(struct push_gap));
}

static int64_t gap_bytes(const struct push_stream *stream)
{
    return stream->gaps->len ? all_bytes(stream) - stream->batch_bytes : 0;
}

// 0 if all it has is being sent.
static int64_t evictable_bytes(const struct push_stream *stream)
{
    const struct push_batch *first = stream->batches.head ? stream->batches.head->data : NULL;

    return first && (first_not_being_sent(stream) || first->requests.length > 1)
               ? stream->batch_bytes
               : 0;
}

static int64_t failing_bytes(const struct push_stream *stream)
{
    return stream->backoff.failures ? evictable_bytes(stream) : 0;
}

static int64_t piled_up_bytes(const struct push_stream *stream)
{
    return stream->batches.length > 1 ? failing_bytes(stream) : 0;
}

static int64_t sum(const struct backlog *backlog, int64_t (*measure)(const struct push_stream *))
{
    int64_t bytes = 0;

    for (guint i = 0; i < backlog->streams->len; i++)
        bytes += measure(backlog_stream_at(backlog, i));
    return bytes;
}

// NULL if all measure 0.
static struct push_stream *largest(const struct backlog *backlog,
                                   int64_t (*measure)(const struct push_stream *))
{
    struct push_stream *found = NULL;
    int64_t most = 0;

    for (guint i = 0; i < backlog->streams->len; i++) {
        const int64_t bytes = measure(backlog_stream_at(backlog, i));

        found = bytes > most ? backlog_stream_at(backlog, i) : found;
        most = MAX(most, bytes);
    }
    return found;
}

static bool holds_the_only_request(const struct backlog *backlog, const struct push_stream *stream)
{
    return stream->batch_bytes == backlog->totals.backlog_bytes + REQUEST_OVERHEAD &&
           stream->batches.length == 1 &&
           ((const struct push_batch *)stream->batches.head->data)->requests.length == 1;
}

// By size alone, many small streams that are refused would crowd out a large one that works.
static struct push_stream *choose_to_evict(const struct backlog *backlog)
{
    struct push_stream *stream = largest(backlog, piled_up_bytes);

    stream = stream ? stream : largest(backlog, failing_bytes);
    stream = stream ? stream : largest(backlog, evictable_bytes);
    // However small the limit is, something must be left to send.
    return stream && !holds_the_only_request(backlog, stream) ? stream : NULL;
}

// A stream's only window goes a request at a time from its end, so that even one that is larger
// than the whole backlog gets through, in several readings.
static void evict(struct backlog *backlog, struct push_stream *stream)
{
    struct push_batch *first = stream->batches.head->data;
    guint count = 1;

    if (stream->batches.length == 1 && first->requests.length > 1) {
        free_request(backlog, stream, g_queue_pop_tail(&first->requests));
        first->lacks_rest = backlog->has_history;
    } else {
        GList *oldest = first_not_being_sent(stream);

        if (backlog->has_history)
            push_gaps_add(stream->gaps, gap_of(oldest->data));
        count = remove_batch(backlog, stream, oldest);
    }
    if (!backlog->has_history)
        count_loss(backlog, &backlog->totals.dropped_backlog_full, count);
}

void backlog_trim(struct backlog *backlog, int64_t now_ms)
{
    struct push_stream *stream;

    expire(backlog, now_ms);
    while (sum(backlog, all_bytes) > backlog->max_bytes && (stream = choose_to_evict(backlog)))
        evict(backlog, stream);
    while (sum(backlog, gap_bytes) > backlog->max_bytes / GAPS_SHARE &&
           (stream = largest(backlog, gap_bytes)))
        backlog_give_up(backlog, stream, g_array_index(stream->gaps, struct push_gap, 0).span);
    memory_claim_force(&backlog->claim, sum(backlog, all_bytes));
    g_cond_broadcast(&backlog->changed);
}

const struct push_request *backlog_begin_sending(struct push_stream *stream)
{
    const struct push_batch *batch = stream->batches.head->data;

    stream->is_sending = true;
    return batch->requests.head->data;
}

static void finish_request(struct backlog *backlog, struct push_stream *stream)
{
    struct push_batch *batch = stream->batches.head->data;
    struct push_request *request = g_queue_pop_head(&batch->requests);

    batch->done = (struct push_position){batch->done.rows + request->rows, batch->done.parts + 1};
    batch->failures = 0;
    free_request(backlog, stream, request);
    if (!batch->requests.length && batch->lacks_rest)
        push_gaps_add(stream->gaps, gap_of(batch));
    if (!batch->requests.length)
        remove_batch(backlog, stream, stream->batches.head);
    if (!backlog->totals.backlog_bytes && !sum(backlog, gap_bytes))
        backlog->has_told_of_loss = false;
    memory_claim_force(&backlog->claim, sum(backlog, all_bytes));
}

void backlog_end_sending(struct backlog *backlog, struct push_stream *stream,
                         enum delivery delivery)
{
    struct push_batch *batch = stream->batches.head->data;

    stream->is_sending = false;
    backlog->totals.sent += delivery == DELIVERY_DONE;
    backlog->totals.dropped_rejected += delivery == DELIVERY_REJECTED;
    backlog->totals.retries += delivery == DELIVERY_LATER;
    if (delivery != DELIVERY_LATER)
        finish_request(backlog, stream);
    else if (++batch->failures >= MAX_FAILURES_AT_HEAD)
        g_queue_push_tail_link(&stream->batches, g_queue_pop_head_link(&stream->batches));
    g_cond_broadcast(&backlog->changed);
}
