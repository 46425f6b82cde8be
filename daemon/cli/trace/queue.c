#include "cli/trace/queue.h"

// Events come in bursts. Letting one gather saves a wake-up for each of them.
#define GATHER_US (5 * G_TIME_SPAN_MILLISECOND)

struct trace_queue {
    GMutex lock;
    GCond changed;
    GArray *waiting;
    GArray *lent; // the taker's
    uint64_t dropped;
    uint64_t dropped_lately;
    bool is_closed;
};

static void event_clear(void *data)
{
    const struct trace_event *event = data;

    labels_unref(event->labels);
    if (event->method)
        frame_unref(event->method);
    if (event->place)
        frame_unref(event->place);
}

static GArray *events_new(void)
{
    GArray *events = g_array_new(FALSE, FALSE, sizeof(struct trace_event));

    g_array_set_clear_func(events, event_clear);
    return events;
}

struct trace_queue *trace_queue_new(void)
{
    struct trace_queue *queue = g_new0(struct trace_queue, 1);

    g_mutex_init(&queue->lock);
    g_cond_init(&queue->changed);
    queue->waiting = events_new();
    queue->lent = events_new();
    return queue;
}

void trace_queue_free(struct trace_queue *queue)
{
    g_array_unref(queue->waiting);
    g_array_unref(queue->lent);
    g_cond_clear(&queue->changed);
    g_mutex_clear(&queue->lock);
    g_free(queue);
}

void trace_queue_push(struct trace_queue *queue, const struct trace_event *event)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);
    struct trace_event kept = *event;

    if (queue->waiting->len == TRACE_QUEUE_CAPACITY) {
        queue->dropped++;
        queue->dropped_lately++;
        return;
    }
    labels_ref(kept.labels);
    if (kept.method)
        frame_ref(kept.method);
    if (kept.place)
        frame_ref(kept.place);
    kept.dropped_before = queue->dropped_lately;
    queue->dropped_lately = 0;
    g_array_append_val(queue->waiting, kept);
    if (queue->waiting->len == 1)
        g_cond_signal(&queue->changed);
}

bool trace_queue_is_half_full(struct trace_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);

    return queue->waiting->len >= TRACE_QUEUE_CAPACITY / 2;
}

void trace_queue_close(struct trace_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);

    queue->is_closed = true;
    g_cond_signal(&queue->changed);
}

const GArray *trace_queue_take(struct trace_queue *queue)
{
    GArray *emptied = g_array_set_size(queue->lent, 0);

    g_usleep(GATHER_US);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);
    while (queue->waiting->len == 0 && !queue->is_closed)
        g_cond_wait(&queue->changed, &queue->lock);
    queue->lent = queue->waiting;
    queue->waiting = emptied;
    return queue->lent->len > 0 ? queue->lent : NULL;
}

uint64_t trace_queue_dropped(struct trace_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);

    return queue->dropped;
}
