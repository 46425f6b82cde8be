#include "store/write_queue.h"

#include "base/clock.h"
#include "base/memory_budget.h"

#define MEMORY_PARTS 16 // the queue may take one of so many of --max-memory
#define LAST_SYNC_NS (500 * NS_PER_MS)
// After so many the kernel has written the first of its own accord.
#define MAX_UNSYNCED 64

struct write_queue {
    struct archive *archive;
    struct store_faults *faults;
    struct keeper *keeper;
    GThread *thread;

    GMutex lock;
    GCond changed;
    bool is_stopping;
    GQueue windows;      // of arrays of files; the head stays while it is written
    int64_t head_number; // 0 until it has one
    struct memory_claim claim;

    // The thread's. One sync runs at a time, and no write waits for it.
    struct disk_sync *sync;
    GArray *unsynced;
};

static void window_file_clear(void *item)
{
    g_bytes_unref(((struct window_file *)item)->content);
}

GArray *window_files_new(void)
{
    GArray *files = g_array_new(FALSE, FALSE, sizeof(struct window_file));

    g_array_set_clear_func(files, window_file_clear);
    return files;
}

static int64_t size_of(const GArray *files)
{
    size_t size = 0;

    for (guint i = 0; i < files->len; i++)
        size += g_bytes_get_size(g_array_index(files, struct window_file, i).content);
    return (int64_t)size;
}

struct write_queue *write_queue_new(struct archive *archive, struct store_faults *faults,
                                    struct keeper *keeper)
{
    struct write_queue *queue = g_new(struct write_queue, 1);

    *queue = (struct write_queue){.archive = archive,
                                  .faults = faults,
                                  .keeper = keeper,
                                  .unsynced = g_array_new(FALSE, FALSE, sizeof(struct segment))};
    g_mutex_init(&queue->lock);
    g_cond_init(&queue->changed);
    return queue;
}

void write_queue_add(struct write_queue *queue, GArray *files)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);

    if (queue->claim.bytes > memory_budget_limit() / MEMORY_PARTS) {
        g_autoptr(GError) failure =
            g_error_new(RBLOUPE_ERROR, ERROR_FAILED, "the disk does not keep up");

        faults_note_write(queue->faults, failure);
        g_array_unref(files);
        return;
    }
    memory_claim_force(&queue->claim, queue->claim.bytes + size_of(files));
    g_queue_push_tail(&queue->windows, files);
    g_cond_signal(&queue->changed);
}

static bool is_listed(const GArray *all, enum profile_kind kind, int64_t number)
{
    for (guint i = 0; number && i < all->len; i++) {
        const struct segment *segment = &g_array_index(all, struct segment, i);

        if (segment->kind == kind && segment->last == number)
            return true;
    }
    return false;
}

GArray *write_queue_list(struct write_queue *queue, GArray *waiting)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);
    GArray *all = archive_list(queue->archive);

    for (const GList *link = queue->windows.head; link; link = link->next) {
        const GArray *files = link->data;

        for (guint i = 0; i < files->len; i++) {
            const struct window_file *file = &g_array_index(files, struct window_file, i);

            if (link->prev || !is_listed(all, file->segment.kind, queue->head_number))
                g_array_append_vals(
                    waiting, &(struct window_file){file->segment, g_bytes_ref(file->content)}, 1);
        }
    }
    return all;
}

static bool write_head(struct write_queue *queue, const GArray *files, GError **error)
{
    if (!archive_open(queue->archive, error))
        return false;
    g_mutex_lock(&queue->lock);
    queue->head_number = archive_take_number(queue->archive);
    g_mutex_unlock(&queue->lock);
    for (guint i = 0; i < files->len; i++) {
        const struct window_file *file = &g_array_index(files, struct window_file, i);
        struct segment segment = file->segment;

        segment.first = segment.last = queue->head_number;
        if (!archive_add_window(queue->archive, &segment, file->content, error))
            return false;
        if (queue->unsynced->len == MAX_UNSYNCED)
            g_array_remove_index(queue->unsynced, 0);
        g_array_append_val(queue->unsynced, segment);
    }
    return true;
}

// Fails if the one before did.
static bool start_sync(struct write_queue *queue, GError **error)
{
    int cause = 0;

    if (queue->sync && !disk_sync_wait(queue->sync, 0, &cause))
        return true;
    disk_sync_release(queue->sync);
    queue->sync = archive_start_sync(queue->archive, queue->unsynced);
    g_array_set_size(queue->unsynced, 0);
    if (cause)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "a sync failed: %s", g_strerror(cause));
    return !cause;
}

// NULL once it is to stop.
static const GArray *await_head(struct write_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);

    while (!queue->windows.length && !queue->is_stopping)
        g_cond_wait(&queue->changed, &queue->lock);
    return g_queue_peek_head(&queue->windows);
}

static void remove_head(struct write_queue *queue)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&queue->lock);
    g_autoptr(GArray) files = g_queue_pop_head(&queue->windows);

    queue->head_number = 0;
    memory_claim_force(&queue->claim, queue->claim.bytes - size_of(files));
}

static void *run(void *data)
{
    struct write_queue *queue = data;

    for (const GArray *files; (files = await_head(queue));) {
        g_autoptr(GError) failure = NULL;

        if (write_head(queue, files, &failure))
            start_sync(queue, &failure);
        faults_note_write(queue->faults, failure);
        remove_head(queue);
        keeper_wake(queue->keeper);
    }
    return NULL;
}

void write_queue_start(struct write_queue *queue)
{
    queue->thread = g_thread_new("history writer", run, queue);
}

void write_queue_free(struct write_queue *queue)
{
    int cause = 0;

    g_mutex_lock(&queue->lock);
    queue->is_stopping = true;
    g_cond_signal(&queue->changed);
    g_mutex_unlock(&queue->lock);
    if (queue->thread)
        g_thread_join(queue->thread);
    else
        run(queue);
    if (queue->sync)
        disk_sync_wait(queue->sync, LAST_SYNC_NS, &cause);
    disk_sync_release(queue->sync);
    g_array_unref(queue->unsynced);
    g_cond_clear(&queue->changed);
    g_mutex_clear(&queue->lock);
    g_free(queue);
}
