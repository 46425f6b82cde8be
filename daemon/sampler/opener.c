#include "sampler/opener.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "process/mapped_file.h"
#include "process/procfs.h"
#include "process/revision.h"
#include "process/shortage.h"
#include "process/workers.h"

// So many slow processes at once delay the others.
#define THREADS     4
#define LIMIT_NS    (30 * NS_PER_SECOND)
#define MAX_MESSAGE 512

struct opener {
    GThreadPool *pool;
    GAsyncQueue *finished;
    int fd;
};

// An opening in one piece.
struct reply {
    pid_t parent;
    bool has_image;
    bool has_vm;
    bool was_shortage;
    int64_t cost_ns;
    enum rbloupe_error error;
    char message[MAX_MESSAGE];
    struct ruby_binary binary;
    struct mapping_message mapping;
    struct ruby_vm vm;
};

static void open_in_worker(const void *request, void *answer,
                           int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    const pid_t pid = *(const pid_t *)request;
    const int64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    const unsigned mark = shortage_mark();
    struct reply *reply = answer;
    g_auto(ruby_process_t) process = {0};
    g_autoptr(GError) error = NULL;

    reply->has_vm = ruby_process_open(&process, pid, false, &error);
    reply->has_image = process.image != NULL;
    if (reply->has_image) {
        reply->binary = process.image->binary;
        mapping_message_fill(&reply->mapping, pid, &process.image->mapping);
    }
    if (reply->has_vm) {
        reply->vm = *process.ruby.vm;
        reply->parent = (pid_t)procfs_status_number(pid, "PPid");
    } else {
        reply->error = error->code;
        g_strlcpy(reply->message, error->message, sizeof(reply->message));
    }
    reply->was_shortage = shortage_since(mark);
    reply->cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns;
}

static void read_reply(const struct reply *reply, struct opening *opening)
{
    const struct mapping mapping = mapping_message_read(&reply->mapping);

    opening->parent = reply->parent;
    opening->was_shortage = reply->was_shortage;
    opening->cost_ns = reply->cost_ns;
    if (reply->has_image)
        opening->image = ruby_image_new(&reply->binary, &mapping);
    if (reply->has_vm)
        opening->vm = ruby_vm_copy(&reply->vm);
    else
        opening->error = g_error_new_literal(RBLOUPE_ERROR, reply->error, reply->message);
}

// It is read before the first sample, so that all have their version.
static void read_revision(struct opening *opening)
{
    opening->directory = revision_directory(opening->pid);
    if (!revision_read(opening->pid, &(struct revision_places){.directory = opening->directory},
                       &opening->revision))
        g_clear_pointer(&opening->directory, g_free);
}

static void open_process(void *item, void *data)
{
    static const struct worker_job job = {open_in_worker, sizeof(pid_t), sizeof(struct reply),
                                          .limit_ns = LIMIT_NS};
    const struct opener *opener = data;
    struct opening *opening = item;
    struct reply reply;

    if (workers_call(&job, opening->pid, &opening->pid, &reply, NULL)) {
        read_reply(&reply, opening);
    } else {
        opening->was_shortage = errno != EPIPE; // else the worker has died of it
        procfs_set_error(&opening->error, errno, opening->pid, "mapped files");
    }
    if (opening->vm)
        read_revision(opening);
    g_async_queue_push(opener->finished, opening);
    eventfd_write(opener->fd, 1);
}

void opening_free(struct opening *opening)
{
    ruby_image_unref(opening->image);
    ruby_vm_unref(opening->vm);
    g_clear_error(&opening->error);
    g_free(opening->directory);
    g_free(opening->revision);
    g_free(opening);
}

struct opener *opener_new(GError **error)
{
    const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot make an eventfd: %s",
                    g_strerror(errno));
        return NULL;
    }
    struct opener *opener = g_new(struct opener, 1);
    opener->fd = fd;
    opener->finished = g_async_queue_new_full((GDestroyNotify)opening_free);
    opener->pool = g_thread_pool_new_full(open_process, opener, (GDestroyNotify)opening_free,
                                          THREADS, FALSE, NULL);
    return opener;
}

void opener_free(struct opener *opener)
{
    g_thread_pool_free(opener->pool, TRUE, TRUE);
    g_async_queue_unref(opener->finished);
    close(opener->fd);
    g_free(opener);
}

void opener_begin(struct opener *opener, pid_t pid)
{
    g_thread_pool_push(opener->pool,
                       g_memdup2(&(struct opening){.pid = pid}, sizeof(struct opening)), NULL);
}

int opener_fd(const struct opener *opener)
{
    return opener->fd;
}

struct opening *opener_take(struct opener *opener)
{
    struct opening *opening = g_async_queue_try_pop(opener->finished);

    // One may have come between the two.
    if (!opening && eventfd_read(opener->fd, &(eventfd_t){0}) == 0)
        opening = g_async_queue_try_pop(opener->finished);
    if (opening)
        eventfd_write(opener->fd, 1);
    return opening;
}
