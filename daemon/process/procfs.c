#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "process/procfs.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define STATUS_LIMIT          4096

GString *procfs_read(pid_t pid, const char *name, size_t limit)
{
    char path[64];
    char chunk[4096];

    g_snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;

    GString *text = g_string_new(NULL);
    ssize_t got = 0;
    while (text->len < limit && (got = read(fd, chunk, MIN(sizeof(chunk), limit - text->len))) > 0)
        g_string_append_len(text, chunk, got);
    const int cause = errno;
    close(fd);
    if (got >= 0)
        return text;
    g_string_free(text, TRUE);
    errno = cause;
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

bool procfs_is_alive(pid_t pid)
{
    g_autoptr(GString) status = procfs_read(pid, "status", STATUS_LIMIT);
    const char *state = status_field(status, "State");

    return state && *state != 'Z' && *state != 'X';
}

GArray *procfs_list(void)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(GDir) directory = g_dir_open("/proc", 0, NULL);
    const char *name;

    while (directory && (name = g_dir_read_name(directory))) {
        const pid_t pid = (pid_t)strtol(name, NULL, 10);
        if (pid > 0)
            g_array_append_val(pids, pid);
    }
    return pids;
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
    else if (!procfs_is_alive(pid))
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS, "process %d has exited", pid);
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot read the %s of process %d: %s",
                    what, pid, g_strerror(errno_value));
}
