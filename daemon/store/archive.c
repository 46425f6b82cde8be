#include "store/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/directories.h"
#include "store/plan.h"

#define MAX_EXTRA_SIZE  (32 << 20)
#define CANCEL_CHECK_NS (50 * NS_PER_MS)
#define EXTRA_SYNC_NS   (500 * NS_PER_MS)
#define NEWER           ".newer" // than the file whose name it follows, which was still being synced

struct archive {
    struct directories directories;
    bool is_open;
    int64_t max_bytes;
    GMutex eviction; // held from choosing the oldest until they are gone

    GMutex lock; // never held over a call to the disk
    GArray *segments;
    int64_t writing_bytes;
    _Atomic int64_t extra_bytes;
    struct disk_sync *extra_sync;
    int64_t next_number;
};

#define LOCK(archive)                                                                              \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&(archive)->lock)

struct archive *archive_new(const char *path, int64_t max_bytes)
{
    struct archive *archive = g_new(struct archive, 1);

    *archive = (struct archive){
        .directories = directories_new(path),
        .max_bytes = max_bytes,
        .segments = g_array_new(FALSE, FALSE, sizeof(struct segment)),
        .next_number = 1,
    };
    g_mutex_init(&archive->eviction);
    g_mutex_init(&archive->lock);
    return archive;
}

// Returns false if it goes on.
static bool await_extra_sync(struct archive *archive)
{
    if (archive->extra_sync && !disk_sync_wait(archive->extra_sync, EXTRA_SYNC_NS, &(int){0}))
        return false;
    g_clear_pointer(&archive->extra_sync, disk_sync_release);
    return true;
}

void archive_free(struct archive *archive)
{
    if (!await_extra_sync(archive))
        disk_sync_release(archive->extra_sync);
    directories_clear(&archive->directories);
    g_mutex_clear(&archive->eviction);
    g_mutex_clear(&archive->lock);
    g_array_unref(archive->segments);
    g_free(archive);
}

// Of either version.
static struct segment *find(GArray *segments, const struct segment *wanted, guint *index)
{
    return g_array_binary_search(segments, wanted, segment_compare, index)
               ? &g_array_index(segments, struct segment, *index)
               : NULL;
}

bool archive_open(struct archive *archive, GError **error)
{
    GError *failure = NULL;

    if (archive->is_open && directories_are_there(&archive->directories))
        return true;

    GArray *found = directories_open(&archive->directories, &failure);
    LOCK(archive);
    for (guint i = 0, index; found && i < found->len; i++) {
        struct segment *segment = &g_array_index(found, struct segment, i);
        const struct segment *known = find(archive->segments, segment, &index);

        segment->is_damaged = known && known->is_damaged;
        archive->next_number = MAX(archive->next_number, segment->last + 1);
    }
    if (found) {
        g_array_unref(archive->segments);
        archive->segments = found;
    }
    archive->is_open = !failure;
    if (failure)
        g_propagate_error(error, failure);
    return archive->is_open;
}

GArray *archive_list(struct archive *archive)
{
    LOCK(archive);

    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct segment)),
                               archive->segments->data, archive->segments->len);
}

int64_t archive_bytes(struct archive *archive)
{
    LOCK(archive);
    int64_t bytes = archive->extra_bytes;

    for (guint i = 0; i < archive->segments->len; i++)
        bytes += g_array_index(archive->segments, struct segment, i).bytes;
    return bytes;
}

int64_t archive_take_number(struct archive *archive)
{
    LOCK(archive);

    return archive->next_number++;
}

static void forget(struct archive *archive, const struct segment *segment)
{
    LOCK(archive);
    guint index;
    const struct segment *known = find(archive->segments, segment, &index);

    if (known && known->is_v1 == segment->is_v1)
        g_array_remove_index(archive->segments, index);
}

bool archive_delete(struct archive *archive, const GArray *segments, GError **error)
{
    for (guint i = 0; i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        g_autofree char *name = segment_name(segment);

        if (unlinkat(directories_of(&archive->directories, segment), name, 0) != 0 &&
            errno != ENOENT)
            return directories_fail(&archive->directories, "delete from", error);
        forget(archive, segment);
    }
    return true;
}

// Returns what is then being written.
static int64_t add_writing(struct archive *archive, int64_t bytes)
{
    LOCK(archive);

    return archive->writing_bytes += bytes;
}

// What the file that it replaces takes.
static int64_t bytes_of_like(struct archive *archive, const struct segment *segment)
{
    LOCK(archive);
    guint index;
    const struct segment *like = find(archive->segments, segment, &index);

    return like ? like->bytes : 0;
}

static bool reserve(struct archive *archive, const struct segment *segment, GError **error)
{
    const int64_t bytes = segment->bytes;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) evicting = g_mutex_locker_new(&archive->eviction);
    const int64_t room = archive->max_bytes - archive->extra_bytes - add_writing(archive, bytes) +
                         bytes_of_like(archive, segment);
    g_autoptr(GArray) all = archive_list(archive);
    g_autoptr(GArray) oldest = plan_eviction(all, room);

    if (room < 0)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "one file is larger than --max-disk allows");
    else if (archive_delete(archive, oldest, error))
        return true;
    add_writing(archive, -bytes);
    return false;
}

// These return 0 or an errno value.
static int sync_name(int directory, const char *name, struct cancel cancel)
{
    g_autoptr(disk_sync_t) sync = disk_sync_start(directory, (const char *const[]){name, NULL});
    int cause = 0;

    while (!disk_sync_wait(sync, CANCEL_CHECK_NS, &cause)) {
        if (!cancel_check(cancel, NULL))
            return ECANCELED;
    }
    return cause;
}

// With `cancel`, it is synced.
static int write_whole(int directory, const char *name, GBytes *content,
                       const struct cancel *cancel)
{
    g_autofree char *partial = g_strconcat(name, DIRECTORIES_PARTIAL, NULL);
    int cause = file_write_new(directory, partial, content);

    // That file is not this call's to delete.
    if (cause == EEXIST)
        return cause;
    if (!cause && cancel)
        cause = sync_name(directory, partial, *cancel);
    if (!cause && renameat(directory, partial, directory, name) != 0)
        cause = errno;
    // To delete a file that is being synced can take as long as the sync. The next start will.
    if (cause && cause != ECANCELED)
        unlinkat(directory, partial, 0);
    return cause;
}

// Whether its first part has been evicted meanwhile. Kept, it would outlive newer windows.
static bool is_outrun(const struct archive *archive, const struct segment *segment)
{
    return segment->grain != GRAIN_10S &&
           (!archive->segments->len ||
            g_array_index(archive->segments, struct segment, 0).first > segment->first);
}

// Returns the files to delete.
static GArray *enlist(struct archive *archive, const struct segment *written)
{
    LOCK(archive);
    GArray *surplus = g_array_new(FALSE, FALSE, sizeof(struct segment));
    const bool is_too_late = is_outrun(archive, written);
    guint index;
    struct segment *like = find(archive->segments, written, &index);

    if (like && like->is_v1)
        g_array_append_vals(surplus, like, 1);
    if (like) {
        *like = *written;
    } else if (is_too_late) {
        g_array_append_vals(surplus, written, 1);
    } else {
        g_array_append_vals(archive->segments, written, 1);
        g_array_sort(archive->segments, segment_compare);
    }
    archive->writing_bytes -= written->bytes;
    return surplus;
}

static bool add(struct archive *archive, struct segment segment, GBytes *content,
                const struct cancel *cancel, GError **error)
{
    segment.is_v1 = segment.is_damaged = false;
    segment.bytes = directories_space((int64_t)g_bytes_get_size(content));
    if (!reserve(archive, &segment, error))
        return false;

    g_autofree char *name = segment_name(&segment);
    const int cause = write_whole(archive->directories.current, name, content, cancel);
    if (cause) {
        add_writing(archive, -segment.bytes);
        errno = cause;
        return directories_fail(&archive->directories, "write in", error);
    }

    g_autoptr(GArray) surplus = enlist(archive, &segment);
    return archive_delete(archive, surplus, error);
}

bool archive_add_window(struct archive *archive, const struct segment *segment, GBytes *content,
                        GError **error)
{
    return add(archive, *segment, content, NULL, error);
}

bool archive_add_merged(struct archive *archive, const struct segment *segment, GBytes *content,
                        struct cancel cancel, GError **error)
{
    return add(archive, *segment, content, &cancel, error);
}

struct disk_sync *archive_start_sync(struct archive *archive, const GArray *segments)
{
    g_auto(GStrv) names = g_new0(char *, segments->len + 1);

    for (guint i = 0; i < segments->len; i++)
        names[i] = segment_name(&g_array_index(segments, struct segment, i));
    return disk_sync_start(archive->directories.current, (const char *const *)names);
}

GBytes *archive_read(struct archive *archive, const struct segment *segment, size_t offset,
                     size_t size, GError **error)
{
    g_autofree char *name = segment_name(segment);
    const int fd = openat(directories_of(&archive->directories, segment), name,
                          O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0) {
        const int cause = errno;

        if (cause == ENOENT || cause == ELOOP)
            forget(archive, segment);
        g_set_error_literal(error, RBLOUPE_ERROR,
                            cause == EACCES || cause == EIO ? ERROR_FAILED : ERROR_NOT_READY,
                            g_strerror(cause));
        return NULL;
    }

    GString *content = lseek(fd, (off_t)offset, SEEK_SET) < 0
                           ? NULL
                           : file_read_start(fd, MIN(size, (size_t)segment->bytes));
    if (!content)
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, g_strerror(errno));
    close(fd);
    return content ? g_string_free_to_bytes(content) : NULL;
}

bool archive_mark_damaged(struct archive *archive, const struct segment *segment)
{
    LOCK(archive);
    guint index;
    struct segment *known = find(archive->segments, segment, &index);
    const bool is_news = known && known->is_v1 == segment->is_v1 && !known->is_damaged;

    if (is_news)
        known->is_damaged = true;
    return is_news;
}

int64_t archive_max_bytes(const struct archive *archive)
{
    return archive->max_bytes;
}

static int64_t space_of(int directory, const char *name)
{
    struct stat status;

    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0
               ? directories_space(status.st_size)
               : 0;
}

GBytes *archive_read_extra(struct archive *archive, const char *name, GError **error)
{
    const int directory = archive->directories.current;
    g_autofree char *newer = g_strconcat(name, NEWER, NULL);
    const int64_t newer_bytes = space_of(directory, newer);
    const int fd = openat(directory, newer_bytes ? newer : name,
                          O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0) {
        if (errno != ENOENT && errno != EBADF)
            g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, g_strerror(errno));
        return NULL;
    }

    GBytes *content = file_read_fd(fd, MAX_EXTRA_SIZE, error);
    close(fd);
    archive->extra_bytes = content ? space_of(directory, name) + newer_bytes : 0;
    return content;
}

bool archive_write_extra(struct archive *archive, const char *name, GBytes *content, GError **error)
{
    const int directory = archive->directories.current;
    const struct segment room = {.bytes = directories_space((int64_t)g_bytes_get_size(content))};
    g_autofree char *newer = g_strconcat(name, NEWER, NULL);
    g_autofree char *partial = g_strconcat(newer, DIRECTORIES_PARTIAL, NULL);

    if (!reserve(archive, &room, error))
        return false;
    unlinkat(directory, partial, 0);

    int cause = write_whole(directory, newer, content, NULL);
    // To replace a file that is being synced can take as long as the sync.
    if (!cause && await_extra_sync(archive)) {
        if (renameat(directory, newer, directory, name) == 0)
            archive->extra_sync = disk_sync_start(directory, (const char *const[]){name, NULL});
        else
            cause = errno;
    }
    archive->extra_bytes = space_of(directory, name) + space_of(directory, newer);
    add_writing(archive, -room.bytes);
    errno = cause;
    return !cause || directories_fail(&archive->directories, "write in", error);
}
