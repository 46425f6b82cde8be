#include "kernel/attacher.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/watchdog.h"
#include "process/mapped_file.h"
#include "process/worker_channel.h"

// They spend their time waiting for grace periods, which they can share.
#define ATTACHING_THREADS 4
#define DETACHING_THREADS 32
#define PREPARATION_NS    (10 * NS_PER_SECOND)

struct attacher {
    const struct probes *probes;
    struct watchdog *watchdog; // NULL if it could not be started
    GThreadPool *attaching;
    GThreadPool *detaching;
    GMutex lock; // of every attachment's state
    int news_fd;
};

// Reference-counted: its owner has one, and so has the pool that it waits in.
struct attachment {
    struct attacher *attacher;
    struct uprobe_list list;
    struct mapping interpreter;
    const volatile uint32_t *is_lapsed;
    struct uprobes uprobes;
    struct guard *guard;
    enum attachment_state state;
    struct attachment_failure failure;
};

// Returns false if it was stopped before it could leave its pending state.
static bool advance(struct attachment *attachment, enum attachment_state state)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&attachment->attacher->lock);

    if (attachment->state == ATTACHMENT_LEAVING && state != ATTACHMENT_GONE)
        return false;
    attachment->state = state;
    eventfd_write(attachment->attacher->news_fd, 1);
    return true;
}

static void detach(void *item, void *data G_GNUC_UNUSED)
{
    struct attachment *attachment = item;

    watchdog_release(attachment->attacher->watchdog, attachment->guard);
    uprobes_detach(&attachment->uprobes);
    advance(attachment, ATTACHMENT_GONE);
    g_atomic_rc_box_release(attachment);
}

struct preparation {
    struct mapping_message interpreter;
    struct uprobe_list list;
};

static void read_sites(int fd, void *data)
{
    const struct uprobe_list *list = data;
    char byte;

    for (uint32_t i = 0; i < list->count && pread(fd, &byte, 1, (off_t)list->offsets[i]) > 0; i++)
        continue;
}

// The kernel reads each site from the file as it attaches, with no way out if that stalls. So a
// worker reads them first. The reply is 0 or an errno value.
static void prepare(const void *request, void *reply, int files[WORKER_MAX_FILES])
{
    const struct preparation *preparation = request;
    const struct mapping mapping = mapping_message_read(&preparation->interpreter);
    struct found_file file;

    if (!found_file_of_mapping(&file, preparation->interpreter.pid, &mapping) ||
        !found_file_read(&file, read_sites, (void *)&preparation->list))
        *(int *)reply = errno;
    files[0] = file.handle;
}

// A handle on the file or, with errno set, -1.
static int find_interpreter(const struct attachment *attachment)
{
    static const struct worker_job job = {prepare, sizeof(struct preparation), sizeof(int),
                                          .limit_ns = PREPARATION_NS};
    struct preparation preparation = {.list = attachment->list};
    int files[WORKER_MAX_FILES];
    int cause = 0;

    mapping_message_fill(&preparation.interpreter, attachment->list.pid, &attachment->interpreter);
    if (!workers_call(&job, attachment->list.pid, &preparation, &cause, files))
        return -1;
    if (cause)
        worker_files_close(files);
    errno = cause;
    return files[0];
}

// The file is opened only now, so that those that wait their turn hold no descriptor.
static void put_in_place(struct attachment *attachment)
{
    const struct attacher *attacher = attachment->attacher;
    struct uprobes *uprobes = &attachment->uprobes;
    const int file_fd = find_interpreter(attachment);

    if (file_fd < 0) {
        attachment->failure = (struct attachment_failure){.was_opening = true, .cause = errno};
        return;
    }
    if (uprobes_attach(uprobes, probes_program_fd(attacher->probes),
                       probes_use_multi_links(attacher->probes), file_fd, &attachment->list))
        attachment->guard =
            watchdog_guard(attacher->watchdog, attachment->is_lapsed, uprobes->fds, uprobes->count);
    else
        attachment->failure.cause = errno;
    close(file_fd);
}

static void attach(void *item, void *data)
{
    const struct attacher *attacher = data;
    struct attachment *attachment = item;

    if (attachment_state(attachment) == ATTACHMENT_PENDING)
        put_in_place(attachment);
    g_clear_pointer(&attachment->interpreter.path, g_free);
    if (advance(attachment, attachment->uprobes.count ? ATTACHMENT_IN_PLACE : ATTACHMENT_FAILED))
        g_atomic_rc_box_release(attachment);
    else
        g_thread_pool_push(attacher->detaching, attachment, NULL);
}

struct attacher *attacher_new(const struct probes *probes)
{
    const int news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (news_fd < 0)
        return NULL;
    struct attacher *attacher = g_new0(struct attacher, 1);
    attacher->probes = probes;
    attacher->news_fd = news_fd;
    attacher->watchdog = watchdog_start();
    if (!attacher->watchdog)
        log_line(
            "warning: cannot start the process that takes probes out while rbloupe is stopped: %s",
            g_strerror(errno));
    attacher->attaching = g_thread_pool_new(attach, attacher, ATTACHING_THREADS, FALSE, NULL);
    attacher->detaching = g_thread_pool_new(detach, NULL, DETACHING_THREADS, FALSE, NULL);
    g_mutex_init(&attacher->lock);
    return attacher;
}

void attacher_free(struct attacher *attacher)
{
    if (!attacher)
        return;
    g_thread_pool_free(attacher->attaching, FALSE, TRUE);
    g_thread_pool_free(attacher->detaching, FALSE, TRUE);
    watchdog_stop(attacher->watchdog);
    g_mutex_clear(&attacher->lock);
    close(attacher->news_fd);
    g_free(attacher);
}

int attacher_fd(const struct attacher *attacher)
{
    return attacher->news_fd;
}

bool attacher_take_news(struct attacher *attacher)
{
    eventfd_t count;

    return eventfd_read(attacher->news_fd, &count) == 0;
}

struct attachment *attachment_start(struct attacher *attacher, const struct mapping *interpreter,
                                    const struct uprobe_list *list,
                                    const volatile uint32_t *is_lapsed)
{
    struct attachment *attachment = g_atomic_rc_box_new0(struct attachment);

    attachment->attacher = attacher;
    attachment->list = *list;
    attachment->interpreter = *interpreter;
    attachment->interpreter.path = g_strdup(interpreter->path);
    attachment->is_lapsed = is_lapsed;
    g_thread_pool_push(attacher->attaching, g_atomic_rc_box_acquire(attachment), NULL);
    return attachment;
}

void attachment_stop(struct attachment *attachment)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&attachment->attacher->lock);

    if (attachment->state == ATTACHMENT_IN_PLACE)
        g_thread_pool_push(attachment->attacher->detaching, g_atomic_rc_box_acquire(attachment),
                           NULL);
    if (attachment->state == ATTACHMENT_FAILED)
        attachment->state = ATTACHMENT_GONE;
    else if (attachment->state != ATTACHMENT_GONE)
        attachment->state = ATTACHMENT_LEAVING;
}

void attachment_release(struct attachment *attachment)
{
    attachment_stop(attachment);
    g_atomic_rc_box_release(attachment);
}

enum attachment_state attachment_state(struct attachment *attachment)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&attachment->attacher->lock);

    return attachment->state;
}

struct attachment_failure attachment_failure(const struct attachment *attachment)
{
    return attachment->failure;
}
