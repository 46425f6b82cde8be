#include "sampler/call_queue.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

struct call {
    void (*function)(void *data);
    void *data;
    bool done;
};

struct call_queue {
    int fd;
    GMutex lock;
    GCond finished;
    GQueue calls;
    uint64_t progress;
};

struct call_queue *call_queue_new(GError **error)
{
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot make an eventfd: %s",
                    g_strerror(errno));
        return NULL;
    }
    struct call_queue *queue = g_new0(struct call_queue, 1);
    queue->fd = fd;
    g_mutex_init(&queue->lock);
    g_cond_init(&queue->finished);
    return queue;
}

void call_queue_free(struct call_queue *queue)
{
    if (!queue)
        return;
    g_cond_clear(&queue->finished);
    g_mutex_clear(&queue->lock);
    close(queue->fd);
    g_free(queue);
}

void call_queue_run(struct call_queue *queue, void (*function)(void *data), void *data)
{
    struct call call = {function, data, false};

    g_mutex_lock(&queue->lock);
    g_queue_push_tail(&queue->calls, &call);
    eventfd_write(queue->fd, 1);
    while (!call.done)
        g_cond_wait(&queue->finished, &queue->lock);
    g_mutex_unlock(&queue->lock);
}

bool call_queue_is_served(struct call_queue *queue, int64_t limit_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);
    const int64_t deadline_ns = clock_now_ns() + limit_ns;
    const uint64_t before = queue->progress;

    eventfd_write(queue->fd, 1);
    while (queue->progress == before &&
           clock_wait_until(&queue->finished, &queue->lock, deadline_ns))
        continue;
    return queue->progress != before;
}

int call_queue_fd(const struct call_queue *queue)
{
    return queue->fd;
}

void call_queue_serve(struct call_queue *queue)
{
    eventfd_read(queue->fd, &(eventfd_t){0});
    g_mutex_lock(&queue->lock);
    queue->progress++;
    // Only those that wait now, so that busy callers cannot keep the owner from its work.
    for (guint waiting = queue->calls.length; waiting > 0; waiting--) {
        struct call *call = g_queue_peek_head(&queue->calls);

        g_cond_broadcast(&queue->finished);
        g_mutex_unlock(&queue->lock);
        call->function(call->data);
        g_mutex_lock(&queue->lock);
        g_queue_pop_head(&queue->calls);
        call->done = true;
        queue->progress++;
    }
    g_cond_broadcast(&queue->finished);
    g_mutex_unlock(&queue->lock);
}
