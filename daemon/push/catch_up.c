#include "push/catch_up.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#define PAUSE_NS NS_PER_SECOND // after a read that gave nothing to send

struct catch_up {
    struct backlog *backlog;
    const struct push_labelling *labelling;
    struct push_history history;
    GThread *thread;
    bool is_stopping; // under the backlog's lock
};

struct task {
    enum profile_kind kind;
    struct push_span span;
};

static void prefer_earlier(struct task *task, enum profile_kind kind, const GArray *gaps)
{
    const struct push_gap *first = gaps->len ? &g_array_index(gaps, struct push_gap, 0) : NULL;

    if (first && (!task->span.to_ms || first->span.from_ms < task->span.from_ms))
        *task = (struct task){kind, first->span};
}

// The oldest goes first, as it is the first that the server would refuse. Its span is all 0 if
// there is nothing to do yet.
static struct task choose_task(const struct backlog *backlog)
{
    struct task task = {0};
    bool is_any_flowing = false;

    for (guint i = 0; i < backlog->streams->len; i++) {
        const struct push_stream *stream = backlog_stream_at(backlog, i);

        if (!stream->batches.length)
            prefer_earlier(&task, stream->kind, stream->gaps);
        is_any_flowing |= stream->batches.length && !stream->backoff.failures;
    }
    // Such a window may add to any stream. Those that fail are not waited for.
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT && !is_any_flowing; kind++)
        prefer_earlier(&task, kind, backlog->unread[kind]);
    return task;
}

static void give_up(struct backlog *backlog, enum profile_kind kind, struct push_span span)
{
    push_gaps_remove(backlog->unread[kind], span);
    for (guint i = 0; i < backlog->streams->len; i++) {
        if (backlog_stream_at(backlog, i)->kind == kind)
            backlog_give_up(backlog, backlog_stream_at(backlog, i), span);
    }
}

// The position of each service that is ready for this window. A window that a gap holds only a part
// of has been merged with some that were pushed, so the gap loses it.
static GHashTable *list_wanted(struct backlog *backlog, enum profile_kind kind,
                               struct push_span window)
{
    GHashTable *wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    push_gaps_remove(backlog->unread[kind], window);
    for (guint i = 0; i < backlog->streams->len; i++) {
        struct push_stream *stream = backlog_stream_at(backlog, i);
        if (stream->kind != kind)
            continue;

        const struct push_gap *gap = push_gaps_find(stream->gaps, window);
        if (!gap)
            backlog_give_up(backlog, stream, window);
        else if (!stream->batches.length)
            g_hash_table_insert(wanted, g_strdup(stream->service),
                                g_memdup2(&gap->done, sizeof(gap->done)));
    }
    return wanted;
}

// Takes the batches. Returns whether all were for streams that fail, and were left to be read
// again.
static bool take_batches(struct backlog *backlog, enum profile_kind kind, struct push_span window,
                         GHashTable *wanted, GPtrArray *batches)
{
    GHashTableIter each;
    void *service;
    bool has_put_off = false, has_added = false;

    while (batches->len) {
        struct push_batch *batch = g_ptr_array_steal_index_fast(batches, 0);
        struct push_stream *stream = backlog_stream(backlog, kind, batch->service);

        push_gaps_remove(stream->gaps, window);
        if (stream->backoff.failures && stream->batches.length) {
            push_gaps_add(stream->gaps, (struct push_gap){window, batch->done});
            g_hash_table_remove(wanted, batch->service);
            push_batch_free(batch);
            has_put_off = true;
        } else {
            backlog_add(backlog, batch);
            has_added = true;
        }
    }
    g_hash_table_iter_init(&each, wanted);
    while (g_hash_table_iter_next(&each, &service, NULL))
        backlog_give_up(backlog, backlog_stream(backlog, kind, service), window);
    return has_put_off && !has_added;
}

// Whether it is worth another try.
static bool note_failure(struct backlog *backlog, enum profile_kind kind, struct push_span span,
                         const GError *error)
{
    log_debug("push cannot read history: %s", error->message);
    if (error->code == ERROR_NO_ROOM)
        return true;
    give_up(backlog, kind, span);
    return false;
}

// Both return whether to pause, and let go of the lock while they read.
static bool recall(struct catch_up *catch_up, enum profile_kind kind, struct push_span window)
{
    struct backlog *backlog = catch_up->backlog;
    const bool is_for_all = push_gaps_find(backlog->unread[kind], window) != NULL;
    g_autoptr(GHashTable) wanted =
        is_for_all ? g_hash_table_new(g_str_hash, g_str_equal) : list_wanted(backlog, kind, window);
    g_autoptr(GError) error = NULL;

    if (!is_for_all && !g_hash_table_size(wanted))
        return false;
    g_mutex_unlock(&backlog->lock);
    struct profile *profile = catch_up->history.read(catch_up->history.data, kind, window, &error);
    g_autoptr(GPtrArray) batches = NULL;
    if (profile) {
        profile_set_window(profile, window.from_ms * NS_PER_MS,
                           (window.to_ms - window.from_ms) * NS_PER_MS);
        batches = push_batches_make(profile, catch_up->labelling, is_for_all ? NULL : wanted);
        profile_free(profile);
    }
    g_mutex_lock(&backlog->lock);

    if (!batches)
        return note_failure(backlog, kind, window, error);

    const bool was_in_vain = take_batches(backlog, kind, window, wanted, batches);
    const int64_t bytes = backlog->totals.backlog_bytes;

    push_gaps_remove(backlog->unread[kind], window);
    backlog_trim(backlog, clock_epoch_ms());
    // In a full backlog, each reading may only push out the one before.
    return was_in_vain || backlog->totals.backlog_bytes < bytes;
}

static bool run_task(struct catch_up *catch_up, struct task task)
{
    struct backlog *backlog = catch_up->backlog;

    g_mutex_unlock(&backlog->lock);
    const struct push_span window = catch_up->history.find(catch_up->history.data, task.span);
    g_mutex_lock(&backlog->lock);

    give_up(backlog, task.kind,
            (struct push_span){task.span.from_ms, window.to_ms ? window.from_ms : task.span.to_ms});
    return window.to_ms && recall(catch_up, task.kind, window);
}

static void *run(void *data)
{
    struct catch_up *catch_up = data;
    struct backlog *backlog = catch_up->backlog;

    g_mutex_lock(&backlog->lock);
    while (!catch_up->is_stopping) {
        const struct task task = choose_task(backlog);

        if (!task.span.to_ms) {
            g_cond_wait(&backlog->changed, &backlog->lock);
        } else if (run_task(catch_up, task)) {
            const int64_t end_ns = clock_now_ns() + PAUSE_NS;

            while (!catch_up->is_stopping &&
                   clock_wait_until(&backlog->changed, &backlog->lock, end_ns))
                continue;
        }
    }
    g_mutex_unlock(&backlog->lock);
    return NULL;
}

struct catch_up *catch_up_start(struct backlog *backlog, const struct push_labelling *labelling,
                                const struct push_history *history)
{
    struct catch_up *catch_up = g_new(struct catch_up, 1);

    *catch_up = (struct catch_up){.backlog = backlog, .labelling = labelling, .history = *history};
    catch_up->thread = g_thread_new("push-catch-up", run, catch_up);
    return catch_up;
}

void catch_up_stop(struct catch_up *catch_up)
{
    g_mutex_lock(&catch_up->backlog->lock);
    catch_up->is_stopping = true;
    g_cond_broadcast(&catch_up->backlog->changed);
    g_mutex_unlock(&catch_up->backlog->lock);
    g_thread_join(catch_up->thread);
    g_free(catch_up);
}
