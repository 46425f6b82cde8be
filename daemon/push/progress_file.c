#include "push/progress_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

#define MAX_FILE_SIZE (16 << 20)
#define MAX_CLOSE_NS  NS_PER_SECOND

// It is counted, because the thread is left behind if the disk holds it up.
struct progress_file {
    char *path;
    char *partial_path;
    GThread *thread;

    GMutex lock;
    GCond changed;
    struct push_progress *next;
    bool is_closing;
    bool has_ended;
};

static GBytes *read_text(const char *path, GError **error)
{
    const int fd = file_open_regular(path);

    if (fd < 0) {
        if (errno != ENOENT)
            g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, g_strerror(errno));
        return NULL;
    }

    GBytes *text = file_read_fd(fd, MAX_FILE_SIZE, error);
    close(fd);
    return text;
}

struct push_progress *progress_file_read(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, PUSH_PROGRESS_FILE, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) text = read_text(path, &error);
    struct push_progress *progress = text ? push_progress_decode(text, &error) : NULL;

    if (error)
        log_line("warning: cannot read %s: %s; nothing from before this start is pushed", path,
                 error->message);
    return progress;
}

// There is no sync. What was written outlives a kill without one, and while a slow one lasted, the
// file would fall behind the server. Returns an errno, or 0.
static int replace(const struct progress_file *file, GBytes *text)
{
    unlink(file->partial_path);

    const int cause = file_write_new(AT_FDCWD, file->partial_path, text);
    if (cause)
        return cause;
    return rename(file->partial_path, file->path) == 0 ? 0 : errno;
}

// Returns whether it failed.
static bool write_progress(const struct progress_file *file, const struct push_progress *progress,
                           bool was_failing)
{
    g_autoptr(GBytes) text = push_progress_encode(progress);
    const int cause = replace(file, text);

    if (!cause)
        return false;
    // An outdated one would have the next start send again what the server has.
    unlink(file->path);
    unlink(file->partial_path);
    if (!was_failing)
        log_line("warning: cannot write %s: %s; a restart would not push what is left", file->path,
                 g_strerror(cause));
    return true;
}

static void clear(void *data)
{
    struct progress_file *file = data;

    g_free(file->path);
    g_free(file->partial_path);
    g_cond_clear(&file->changed);
    g_mutex_clear(&file->lock);
}

// NULL once it is closed and all is written.
static struct push_progress *await_next(struct progress_file *file)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->lock);

    while (!file->next && !file->is_closing)
        g_cond_wait(&file->changed, &file->lock);
    file->has_ended = !file->next;
    g_cond_broadcast(&file->changed);
    return g_steal_pointer(&file->next);
}

static void *run(void *data)
{
    struct progress_file *file = data;
    bool is_failing = false;

    for (struct push_progress *next; (next = await_next(file)); push_progress_free(next))
        is_failing = write_progress(file, next, is_failing);
    g_atomic_rc_box_release_full(file, clear);
    return NULL;
}

struct progress_file *progress_file_open(const char *directory)
{
    struct progress_file *file = g_atomic_rc_box_new0(struct progress_file);

    file->path = g_build_filename(directory, PUSH_PROGRESS_FILE, NULL);
    file->partial_path = g_strconcat(file->path, ".partial", NULL);
    g_mutex_init(&file->lock);
    g_cond_init(&file->changed);
    file->thread = g_thread_new("push-progress", run, g_atomic_rc_box_acquire(file));
    return file;
}

void progress_file_put(struct progress_file *file, struct push_progress *progress)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&file->lock);

    push_progress_free(file->next);
    file->next = progress;
    g_cond_broadcast(&file->changed);
}

void progress_file_close(struct progress_file *file)
{
    const int64_t deadline_ns = clock_now_ns() + MAX_CLOSE_NS;

    g_mutex_lock(&file->lock);
    file->is_closing = true;
    g_cond_broadcast(&file->changed);
    while (!file->has_ended && clock_wait_until(&file->changed, &file->lock, deadline_ns))
        continue;
    const bool has_ended = file->has_ended;
    g_mutex_unlock(&file->lock);

    if (has_ended) {
        g_thread_join(file->thread);
    } else {
        log_line(
            "warning: the disk is slow to take %s; the next start may push some profiles again",
            file->path);
        g_thread_unref(file->thread);
    }
    g_atomic_rc_box_release_full(file, clear);
}
