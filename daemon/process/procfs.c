#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "process/procfs.h"
#include "process/shortage.h"
#include "process/stalls.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define STATUS_LIMIT          4096
#define PATH_SIZE             64
#define READ_ATTEMPTS         8
// A task directory has two links, and one more for each thread.
#define LINKS_OF_ONE_THREAD 3

static GString *read_path(const char *path, size_t limit)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    GString *text = fd < 0 ? NULL : file_read_start(fd, limit);
    const int cause = errno;

    if (fd >= 0)
        close(fd);
    if (!text)
        shortage_note(cause);
    errno = cause;
    return text;
}

// Several of a process's files wait for the lock on its memory map, or for the end of its exec.
static GString *read_of_process(pid_t pid, const char *path, size_t limit)
{
    if (!stall_enter(stall_subject_of_process(pid)))
        return NULL;

    g_autoptr(GString) text = read_path(path, limit);
    stall_leave();
    return g_steal_pointer(&text);
}

GString *procfs_read_thread(pid_t pid, pid_t tid, const char *name, size_t limit)
{
    char path[PATH_SIZE];

    g_snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
    return read_of_process(pid, path, limit);
}

static GArray *list_ids(const char *path)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    DIR *directory = opendir(path);

    if (!directory) {
        shortage_note(errno);
        return ids;
    }
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            g_array_append_val(ids, id);
    }
    closedir(directory);
    return ids;
}

GArray *procfs_list(void)
{
    return list_ids("/proc");
}

GArray *procfs_list_threads(pid_t pid)
{
    char path[PATH_SIZE];

    g_snprintf(path, sizeof(path), "/proc/%d/task", pid);
    return list_ids(path);
}

static bool has_several_threads(pid_t pid)
{
    char path[PATH_SIZE];
    struct stat info;

    g_snprintf(path, sizeof(path), "/proc/%d/task", pid);
    return stat(path, &info) == 0 && info.st_nlink > LINKS_OF_ONE_THREAD;
}

// A thread gives up its memory a while before its state says that it has exited.
static bool has_memory(pid_t pid, pid_t tid)
{
    g_autoptr(GString) size = procfs_read_thread(pid, tid, "statm", 1);

    return size && size->len && size->str[0] != '0';
}

pid_t procfs_live_thread(pid_t pid)
{
    const unsigned mark = shortage_mark();

    if (!has_several_threads(pid) || has_memory(pid, pid))
        return pid;

    g_autoptr(GArray) tids = procfs_list_threads(pid);
    for (guint i = 0; i < tids->len; i++) {
        if (has_memory(pid, g_array_index(tids, pid_t, i)))
            return g_array_index(tids, pid_t, i);
    }
    errno = shortage_since(mark);
    return errno ? -1 : pid;
}

GString *procfs_read(pid_t pid, const char *name, size_t limit)
{
    pid_t thread = procfs_live_thread(pid);

    for (int attempt = 1; thread > 0; attempt++) {
        char path[PATH_SIZE];

        g_snprintf(path, sizeof(path), "/proc/%d/%s", thread, name);
        g_autoptr(GString) text = read_of_process(pid, path, limit);
        const int cause = errno;
        const pid_t asked = thread;

        // Nothing is there if that thread has exited meanwhile.
        if ((!text || !text->len) && attempt < READ_ATTEMPTS)
            thread = procfs_live_thread(pid);
        if (thread == asked) {
            errno = cause;
            return g_steal_pointer(&text);
        }
    }
    return NULL;
}

// The kernel escapes newlines in the process's name, so a field cannot be forged.
static const char *status_field(const GString *status, const char *field)
{
    g_autofree char *key = g_strdup_printf("\n%s:\t", field);
    const char *found = status ? strstr(status->str, key) : NULL;

    return found ? found + strlen(key) : NULL;
}

long procfs_status_number(pid_t pid, const char *field)
{
    g_autoptr(GString) status = procfs_read(pid, "status", STATUS_LIMIT);
    const char *value = status_field(status, field);

    return value ? strtol(value, NULL, 10) : -1;
}

// The name, which is the second field, may hold anything.
uint64_t procfs_stat_number(const GString *stat, int wanted)
{
    const char *field = stat ? strrchr(stat->str, ')') : NULL;

    for (int number = 2; field && number < wanted; number++)
        field = strchr(field + 1, ' ');
    return field ? g_ascii_strtoull(field, NULL, 10) : 0;
}

bool procfs_has_pid(pid_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH; // sends nothing
}

bool procfs_is_alive(pid_t pid)
{
    const unsigned mark = shortage_mark();
    g_autoptr(GString) status = procfs_read(pid, "status", STATUS_LIMIT);
    const char *state = status_field(status, "State");

    if (!status && shortage_since(mark))
        return procfs_has_pid(pid);
    if (state && (*state == 'Z' || *state == 'X')) // perhaps only that thread, and only just
        return procfs_live_thread(pid) != pid;
    return state != NULL;
}

bool procfs_own_pid_namespace(uint32_t *inode, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    struct stat info;

    if (!self || strtol(self, NULL, 10) != getpid()) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "/proc does not show this PID namespace: mount a /proc of its own "
                    "(unshare --mount-proc)");
        return false;
    }
    // A kernel without PID namespaces has no such link.
    const bool nested =
        stat("/proc/self/ns/pid", &info) == 0 && info.st_ino != INITIAL_PID_NAMESPACE;
    *inode = nested ? (uint32_t)info.st_ino : 0;
    return true;
}

void procfs_set_error(GError **error, int errno_value, pid_t pid, const char *what)
{
    if (errno_value == EPERM || errno_value == EACCES)
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED,
                    "no permission to read the %s of process %d: run as root, or grant "
                    "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
                    what, pid);
    else if (errno_value == ETIMEDOUT && procfs_has_pid(pid))
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "cannot read the %s of process %d: a file system that it uses does not answer",
                    what, pid);
    else if (!procfs_is_alive(pid))
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS, "process %d has exited", pid);
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot read the %s of process %d: %s%s",
                    what, pid, g_strerror(errno_value),
                    errno_value == EMFILE ? "; raise rbloupe's limit (ulimit -n, LimitNOFILE)"
                                          : "");
}

bool procfs_check_pid(pid_t pid, GError **error)
{
    const long process = procfs_status_number(pid, "Tgid");

    if (process > 0 && process != pid)
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS,
                    "%d is a thread of process %ld: use --pid %ld", pid, process, process);
    else if (!procfs_is_alive(pid))
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS,
                    "no such process: %d; `pgrep -a ruby` lists the pids of most Rubies", pid);
    else
        return true;
    return false;
}

GArray *procfs_list_family(pid_t root)
{
    g_autoptr(GArray) all = procfs_list();
    g_autofree long *parents = g_new(long, all->len + 1);
    GArray *family = g_array_append_val(g_array_new(FALSE, FALSE, sizeof(pid_t)), root);

    for (guint i = 0; i < all->len; i++) {
        const pid_t pid = g_array_index(all, pid_t, i);

        parents[i] = pid == root ? -1 : procfs_status_number(pid, "PPid");
    }
    for (guint next = 0; next < family->len; next++) {
        for (guint i = 0; i < all->len; i++) {
            if (parents[i] == g_array_index(family, pid_t, next))
                g_array_append_val(family, g_array_index(all, pid_t, i));
        }
    }
    return family;
}
