#include "process/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/procfs.h"
#include "process/shortage.h"
#include "process/stalls.h"

void mapping_message_fill(struct mapping_message *message, pid_t pid, const struct mapping *mapping)
{
    *message = (struct mapping_message){.pid = pid, .mapping = *mapping};
    message->mapping.path = NULL;
    g_strlcpy(message->path, mapping->path, sizeof(message->path));
}

struct mapping mapping_message_read(const struct mapping_message *message)
{
    struct mapping mapping = message->mapping;

    mapping.path = (char *)message->path;
    return mapping;
}

void found_file_clear(struct found_file *file)
{
    const int cause = errno;

    if (file->handle >= 0)
        close(file->handle);
    file->handle = -1;
    errno = cause;
}

static int open_in_root(const char *root, const char *path)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    const int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return -1;

    const int handle = (int)syscall(SYS_openat2, directory, path, &how, sizeof(how));
    close(directory);
    return handle;
}

// The way there leads through the process's own mounts. Never a device or a pipe.
static bool find(struct found_file *file, pid_t pid, const char *root, const char *path)
{
    file->handle = -1;
    if (!stall_enter(stall_subject_of_process(pid)))
        return false;
    file->handle = root ? open_in_root(root, path) : open(path, O_PATH | O_CLOEXEC);
    if (file->handle < 0) {
        shortage_note(errno);
    } else if (statx(file->handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS,
                     &file->status) != 0 ||
               !S_ISREG(file->status.stx_mode)) {
        found_file_clear(file);
        errno = ENOENT;
    }
    stall_leave();
    return file->handle >= 0;
}

static bool is_still_mapped(pid_t pid, const struct mapping *mapping)
{
    g_autoptr(GArray) mappings = maps_read(pid, NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct mapping *now = &g_array_index(mappings, struct mapping, i);
        if (now->start == mapping->start)
            return now->device == mapping->device && now->inode == mapping->inode;
    }
    return false;
}

// The link leads to whatever is at those addresses now. Devices cannot be compared: on Btrfs and
// overlays, a memory map and statx() name different ones. On an overlay even the right file may
// show another inode, and then the memory map decides.
static bool find_by_address(struct found_file *file, pid_t pid, pid_t thread,
                            const struct mapping *mapping)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, thread,
                                            mapping->start, mapping->end);

    if (!find(file, pid, NULL, path))
        return false;
    if (file->status.stx_ino == mapping->inode || is_still_mapped(pid, mapping))
        return true;
    found_file_clear(file);
    errno = ENOENT;
    return false;
}

bool found_file_of_mapping(struct found_file *file, pid_t pid, const struct mapping *mapping)
{
    const unsigned mark = shortage_mark();
    const pid_t thread = procfs_live_thread(pid);

    file->handle = -1;
    if (thread > 0 && find_by_address(file, pid, thread, mapping))
        return true;

    // map_files takes CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE; these do not.
    const int cause = errno;
    g_autofree char *by_name = g_strdup_printf("/proc/%d/root%s", thread, mapping->path);
    g_autofree char *executable = g_strdup_printf("/proc/%d/exe", thread);
    const char *const others[] = {by_name, executable, mapping->path};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        if (find(file, pid, NULL, others[i]) && file->status.stx_ino == mapping->inode)
            return true;
        found_file_clear(file);
    }
    errno = shortage_since(mark) ? shortage_since(mark) : cause;
    return false;
}

bool found_file_in_root(struct found_file *file, pid_t pid, const char *path)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", procfs_live_thread(pid));

    return find(file, pid, root, path);
}

bool found_file_read(const struct found_file *file, void (*read)(int fd, void *data), void *data)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file->handle);

    if (!stall_enter(
            stall_subject_of_device(file->status.stx_dev_major, file->status.stx_dev_minor)))
        return false;

    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0) {
        read(fd, data);
        close(fd);
    } else {
        shortage_note(errno);
    }
    stall_leave();
    return fd >= 0;
}
