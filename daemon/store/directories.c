#include "store/directories.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "store/plan.h"

#define CURRENT    "v2"
#define V1         "v1"
#define BLOCK_SIZE 4096

struct directories directories_new(const char *path)
{
    return (struct directories){.path = g_strdup(path), .top = -1, .current = -1, .v1 = -1};
}

void directories_clear(struct directories *directories)
{
    const int fds[] = {directories->v1, directories->current, directories->top};

    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    g_free(directories->path);
}

int directories_of(const struct directories *directories, const struct segment *segment)
{
    return segment->is_v1 ? directories->v1 : directories->current;
}

bool directories_fail(const struct directories *directories, const char *action, GError **error)
{
    g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot %s %s: %s", action, directories->path,
                g_strerror(errno));
    return false;
}

int64_t directories_space(int64_t size)
{
    return (size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
}

static bool is_there(int fd)
{
    struct stat status;

    return fd >= 0 && (fstat(fd, &status) != 0 || status.st_nlink > 0);
}

bool directories_are_there(const struct directories *directories)
{
    return is_there(directories->current);
}

static bool open_top(struct directories *directories, GError **error)
{
    if (is_there(directories->top))
        return true;
    if (g_mkdir_with_parents(directories->path, 0700) != 0)
        return directories_fail(directories, "create", error);

    const int top = open(directories->path, O_DIRECTORY | O_CLOEXEC);
    if (top < 0)
        return directories_fail(directories, "open", error);
    if (flock(top, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(top);
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED, "%s is in use by another rbloupe",
                    directories->path);
        return false;
    }
    if (directories->top >= 0)
        close(directories->top);
    directories->top = top;
    return true;
}

// One that does not exist is no failure.
static bool open_version(const struct directories *directories, const char *name, _Atomic int *kept,
                         GError **error)
{
    const int fd = openat(directories->top, name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return errno == ENOENT || directories_fail(directories, "open the history in", error);
    if (fstat(fd, &status) != 0 || status.st_uid != geteuid()) {
        close(fd);
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED, "the history in %s is another user's",
                    directories->path);
        return false;
    }
    if (*kept < 0) {
        *kept = fd;
        return true;
    }

    const bool is_done = dup3(fd, *kept, O_CLOEXEC) >= 0 ||
                         directories_fail(directories, "open the history in", error);
    close(fd);
    return is_done;
}

static bool is_partial(const char *name)
{
    g_autofree char *stem =
        g_strndup(name, strlen(name) - MIN(strlen(name), strlen(DIRECTORIES_PARTIAL)));
    struct segment segment;

    return g_str_has_suffix(name, DIRECTORIES_PARTIAL) && segment_parse(stem, &segment);
}

static bool scan(int directory, bool is_v1, GArray *segments)
{
    DIR *listing =
        is_there(directory) ? fdopendir(openat(directory, ".", O_DIRECTORY | O_CLOEXEC)) : NULL;

    if (!listing)
        return !is_there(directory);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct segment segment;
        struct stat status;

        if (is_partial(entry->d_name))
            unlinkat(directory, entry->d_name, 0);
        if (!segment_parse(entry->d_name, &segment) || segment.is_v1 != is_v1 ||
            fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        segment.bytes = directories_space(status.st_size);
        g_array_append_val(segments, segment);
    }
    closedir(listing);
    return true;
}

// A file gets its name in the new version only once it is synced, so the old one can go.
static void finish_conversions(const struct directories *directories, GArray *segments)
{
    for (guint i = segments->len; i > 1; i--) {
        const struct segment *later = &g_array_index(segments, struct segment, i - 1);

        if (segment_compare(later - 1, later) != 0)
            continue;

        const guint old = later->is_v1 ? i - 1 : i - 2;
        g_autofree char *name = segment_name(&g_array_index(segments, struct segment, old));
        unlinkat(directories->v1, name, 0);
        g_array_remove_index(segments, old);
    }
}

// Returns whether any was renamed.
static bool renumber(const struct directories *directories, const GArray *segments)
{
    int64_t offset;
    g_autoptr(GArray) clashing = plan_renumbering(segments, &offset);
    bool has_renamed = false;

    for (guint i = 0; i < clashing->len; i++) {
        struct segment segment = g_array_index(clashing, struct segment, i);
        g_autofree char *before = segment_name(&segment);

        segment.first += offset;
        segment.last += offset;

        g_autofree char *after = segment_name(&segment);
        has_renamed |= renameat(directories->v1, before, directories->v1, after) == 0;
    }
    return has_renamed;
}

static GArray *list(const struct directories *directories, GError **error)
{
    g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof(struct segment));

    if (!scan(directories->v1, true, segments) || !scan(directories->current, false, segments)) {
        directories_fail(directories, "list", error);
        return NULL;
    }
    g_array_sort(segments, segment_compare);
    finish_conversions(directories, segments);
    return g_steal_pointer(&segments);
}

GArray *directories_open(struct directories *directories, GError **error)
{
    if (!open_top(directories, error) || !open_version(directories, V1, &directories->v1, error))
        return NULL;

    // What is there can be read even if nothing can be written.
    const int cause = mkdirat(directories->top, CURRENT, 0700) == 0 || errno == EEXIST ? 0 : errno;
    if (!open_version(directories, CURRENT, &directories->current, error))
        return NULL;

    g_autoptr(GArray) segments = list(directories, error);
    if (segments && cause) {
        errno = cause;
        directories_fail(directories, "write in", error);
    } else if (segments && renumber(directories, segments)) {
        return list(directories, error);
    }
    return g_steal_pointer(&segments);
}
