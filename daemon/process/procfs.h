// What /proc says of processes.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <glib.h>

// The first `limit` bytes of /proc/PID/NAME; NULL, with errno set, on failure.
GString *procfs_read(pid_t pid, const char *name, size_t limit);
// A numeric field of /proc/PID/status, such as "PPid"; -1 if there is none.
long procfs_status_number(pid_t pid, const char *field);
// False for a zombie too.
bool procfs_is_alive(pid_t pid);
// An array of every pid_t in sight.
GArray *procfs_list(void);
// The inode of our PID namespace, or 0 for the initial one. Fails if /proc is another's.
bool procfs_own_pid_namespace(uint32_t *inode, GError **error);
// Sets the error for `errno_value`, met while inspecting `pid`.
void procfs_set_error(GError **error, int errno_value, pid_t pid, const char *what);
