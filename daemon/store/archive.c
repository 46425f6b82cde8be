#include "store/archive.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "store/plan.h"

#define VERSION_DIRECTORY "v1"
#define PARTIAL           ".partial"
#define BLOCK_SIZE        4096

struct archive {
    char *path;
    int64_t max_bytes;
    GRecMutex lock;
    int top;       // holds the lock against other daemons; -1 until it is open
    int directory; // keeps its number once it has been listed, so it can be used without the lock
    GArray *segments;
    int64_t writing_bytes;
    int64_t next_number;
};

#define LOCK(archive)                                                                              \
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&(archive)->lock)

struct archive *archive_new(const char *path, int64_t max_bytes)
{
    struct archive *archive = g_new(struct archive, 1);

    *archive = (struct archive){
        .path = g_strdup(path),
        .max_bytes = max_bytes,
        .top = -1,
        .directory = -1,
        .segments = g_array_new(FALSE, FALSE, sizeof(struct segment)),
        .next_number = 1,
    };
    g_rec_mutex_init(&archive->lock);
    return archive;
}

void archive_free(struct archive *archive)
{
    if (archive->directory >= 0)
        close(archive->directory);
    if (archive->top >= 0)
        close(archive->top);
    g_rec_mutex_clear(&archive->lock);
    g_array_unref(archive->segments);
    g_free(archive->path);
    g_free(archive);
}

static bool fail(const struct archive *archive, const char *action, GError **error)
{
    g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot %s %s: %s", action, archive->path,
                g_strerror(errno));
    return false;
}

static int64_t in_blocks(int64_t size)
{
    return (size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
}

static struct segment *find(GArray *segments, const struct segment *wanted, guint *index)
{
    return g_array_binary_search(segments, wanted, segment_compare, index)
               ? &g_array_index(segments, struct segment, *index)
               : NULL;
}

static bool is_partial(const char *name)
{
    g_autofree char *stem = g_strndup(name, strlen(name) - MIN(strlen(name), strlen(PARTIAL)));
    struct segment segment;

    return g_str_has_suffix(name, PARTIAL) && segment_parse(stem, &segment);
}

static bool scan(struct archive *archive, bool is_first)
{
    DIR *listing = fdopendir(openat(archive->directory, ".", O_DIRECTORY | O_CLOEXEC));

    if (!listing)
        return false;
    g_autoptr(GArray) before = archive->segments;
    archive->segments = g_array_new(FALSE, FALSE, sizeof(struct segment));
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct segment segment;
        struct stat status;
        guint index;

        if (is_first && is_partial(entry->d_name))
            unlinkat(archive->directory, entry->d_name, 0);
        if (!segment_parse(entry->d_name, &segment) ||
            fstatat(archive->directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;

        const struct segment *known = find(before, &segment, &index);
        segment.bytes = in_blocks(status.st_size);
        segment.is_damaged = known && known->is_damaged;
        archive->next_number = MAX(archive->next_number, segment.last + 1);
        g_array_append_val(archive->segments, segment);
    }
    closedir(listing);
    g_array_sort(archive->segments, segment_compare);
    return true;
}

static bool open_top(struct archive *archive, GError **error)
{
    if (g_mkdir_with_parents(archive->path, 0700) != 0)
        return fail(archive, "create", error);

    const int top = open(archive->path, O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return fail(archive, "open", error);
    if (flock(top, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(top);
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED, "%s is in use by another rbloupe",
                    archive->path);
        return false;
    }
    archive->top = top;
    return true;
}

static bool is_deleted(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && status.st_nlink == 0;
}

// Takes `directory`.
static bool adopt(struct archive *archive, int directory, GError **error)
{
    if (archive->directory >= 0) {
        const bool is_done = dup3(directory, archive->directory, O_CLOEXEC) >= 0 ||
                             fail(archive, "open " VERSION_DIRECTORY " in", error);
        close(directory);
        scan(archive, false);
        return is_done;
    }
    archive->directory = directory;
    if (scan(archive, true))
        return true;
    fail(archive, "list", error);
    archive->directory = -1;
    close(directory);
    return false;
}

bool archive_open(struct archive *archive, GError **error)
{
    LOCK(archive);
    struct stat status;

    if (archive->directory >= 0 && !is_deleted(archive->directory))
        return true;
    if (archive->top >= 0 && is_deleted(archive->top)) {
        close(archive->top);
        archive->top = -1;
    }
    if (archive->top < 0 && !open_top(archive, error))
        return false;
    if (mkdirat(archive->top, VERSION_DIRECTORY, 0700) == 0)
        fsync(archive->top);
    else if (errno != EEXIST)
        return fail(archive, "write in", error);

    const int directory =
        openat(archive->top, VERSION_DIRECTORY, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return fail(archive, "open " VERSION_DIRECTORY " in", error);
    if (fstat(directory, &status) != 0 || status.st_uid != geteuid()) {
        close(directory);
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED, "the history in %s is another user's",
                    archive->path);
        return false;
    }
    return adopt(archive, directory, error);
}

void archive_rescan(struct archive *archive)
{
    LOCK(archive);

    if (archive->directory >= 0)
        scan(archive, false);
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
    int64_t bytes = 0;

    for (guint i = 0; i < archive->segments->len; i++)
        bytes += g_array_index(archive->segments, struct segment, i).bytes;
    return bytes;
}

int64_t archive_take_number(struct archive *archive)
{
    LOCK(archive);

    return archive->next_number++;
}

bool archive_delete(struct archive *archive, const GArray *segments, GError **error)
{
    LOCK(archive);

    for (guint i = 0; i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        g_autofree char *name = segment_name(segment);
        guint index;

        if (unlinkat(archive->directory, name, 0) != 0 && errno != ENOENT)
            return fail(archive, "delete from", error);
        if (find(archive->segments, segment, &index))
            g_array_remove_index(archive->segments, index);
    }
    return true;
}

static bool reserve(struct archive *archive, int64_t bytes, GError **error)
{
    LOCK(archive);

    if (archive->writing_bytes + bytes > archive->max_bytes) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "one file is larger than --max-disk allows");
        return false;
    }

    g_autoptr(GArray) oldest =
        plan_eviction(archive->segments, archive->max_bytes - archive->writing_bytes - bytes);
    if (!archive_delete(archive, oldest, error))
        return false;
    archive->writing_bytes += bytes;
    return true;
}

// Returns 0 or an errno value.
static int write_durably(int directory, const char *name, GBytes *content)
{
    g_autofree char *partial = g_strconcat(name, PARTIAL, NULL);
    const int fd = openat(directory, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno;
    const bool is_done = file_write_all(fd, content) && fdatasync(fd) == 0 &&
                         renameat(directory, partial, directory, name) == 0;
    const int cause = errno;
    close(fd);
    if (!is_done) {
        unlinkat(directory, partial, 0);
        return cause;
    }
    fsync(directory);
    return 0;
}

// Whether its first part has been evicted meanwhile. Kept, it would outlive newer windows.
static bool is_outrun(const struct archive *archive, const struct segment *segment)
{
    return segment->grain != GRAIN_10S &&
           (!archive->segments->len ||
            g_array_index(archive->segments, struct segment, 0).first > segment->first);
}

bool archive_write(struct archive *archive, const struct segment *segment, GBytes *content,
                   GError **error)
{
    g_autofree char *name = segment_name(segment);
    struct segment written = *segment;
    guint index;

    written.bytes = in_blocks((int64_t)g_bytes_get_size(content));
    if (!reserve(archive, written.bytes, error))
        return false;

    const int cause = write_durably(archive->directory, name, content);
    LOCK(archive);
    archive->writing_bytes -= written.bytes;
    if (cause) {
        errno = cause;
        return fail(archive, "write in", error);
    }
    if (g_array_binary_search(archive->segments, &written, segment_compare, &index))
        g_array_remove_index(archive->segments, index);
    if (is_outrun(archive, &written) && unlinkat(archive->directory, name, 0) == 0)
        return true;
    g_array_append_val(archive->segments, written);
    g_array_sort(archive->segments, segment_compare);
    return true;
}

GBytes *archive_read(struct archive *archive, const struct segment *segment, size_t limit,
                     GError **error)
{
    g_autofree char *name = segment_name(segment);
    const int fd = openat(archive->directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    const size_t size = MIN((size_t)segment->bytes, limit);

    if (fd < 0) {
        g_set_error_literal(error, RBLOUPE_ERROR,
                            errno == EACCES || errno == EIO ? ERROR_FAILED : ERROR_NOT_READY,
                            g_strerror(errno));
        return NULL;
    }

    GString *content = file_read_start(fd, size);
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
    const bool is_news = known && !known->is_damaged;

    if (known)
        known->is_damaged = true;
    return is_news;
}
