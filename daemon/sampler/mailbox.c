#include "sampler/mailbox.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "error.h"

struct call {
    void (*function)(void *data);
    void *data;
    bool done;
};

struct mailbox {
    int fd;
    GMutex lock;
    GCond finished;
    GQueue calls;
};

struct mailbox *mailbox_new(GError **error)
{
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot make an eventfd: %s",
                    g_strerror(errno));
        return NULL;
    }
    struct mailbox *mailbox = g_new0(struct mailbox, 1);
    mailbox->fd = fd;
    g_mutex_init(&mailbox->lock);
    g_cond_init(&mailbox->finished);
    return mailbox;
}

void mailbox_free(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    g_cond_clear(&mailbox->finished);
    g_mutex_clear(&mailbox->lock);
    close(mailbox->fd);
    g_free(mailbox);
}

void mailbox_call(struct mailbox *mailbox, void (*function)(void *data), void *data)
{
    struct call call = {function, data, false};

    g_mutex_lock(&mailbox->lock);
    g_queue_push_tail(&mailbox->calls, &call);
    eventfd_write(mailbox->fd, 1);
    while (!call.done)
        g_cond_wait(&mailbox->finished, &mailbox->lock);
    g_mutex_unlock(&mailbox->lock);
}

int mailbox_fd(const struct mailbox *mailbox)
{
    return mailbox->fd;
}

void mailbox_serve(struct mailbox *mailbox)
{
    eventfd_t waiting = 0;

    // Only those that wait now, so that busy callers cannot keep the owner from its work.
    eventfd_read(mailbox->fd, &waiting);
    g_mutex_lock(&mailbox->lock);
    for (struct call *call; waiting > 0 && (call = g_queue_pop_head(&mailbox->calls)); waiting--) {
        g_mutex_unlock(&mailbox->lock);
        call->function(call->data);
        g_mutex_lock(&mailbox->lock);
        call->done = true;
        g_cond_broadcast(&mailbox->finished);
    }
    g_mutex_unlock(&mailbox->lock);
}
