// What /proc says of processes.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <glib.h>

// A thread that still has the process's memory, which /proc/PID and system calls show only for as
// long as the first one lives. `pid` if that does, or if none does; -1, with errno set, in a
// shortage.
pid_t procfs_live_thread(pid_t pid);
// The first `limit` bytes of /proc/PID/NAME, as a live thread has it; NULL, with errno set, on
// failure.
GString *procfs_read(pid_t pid, const char *name, size_t limit);
// The same of /proc/PID/task/TID/NAME.
GString *procfs_read_thread(pid_t pid, pid_t tid, const char *name, size_t limit);
// A numeric field of /proc/PID/status, such as "PPid"; -1 if there is none.
long procfs_status_number(pid_t pid, const char *field);
// A field of a `stat` file after the name, by its number in proc(5). 0 if there is none, or no
// file.
uint64_t procfs_stat_number(const GString *stat, int wanted);
// True for a zombie too. It takes no descriptor.
bool procfs_has_pid(pid_t pid);
// False once its last thread has exited, even if it is yet to be waited for.
bool procfs_is_alive(pid_t pid);
// An array of every pid_t in sight; empty in a shortage.
GArray *procfs_list(void);
// The same of a process and then its descendants.
GArray *procfs_list_family(pid_t root);
// The same of a process's threads.
GArray *procfs_list_threads(pid_t pid);
// The inode of our PID namespace, or 0 for the initial one. Fails if /proc is another's.
bool procfs_own_pid_namespace(uint32_t *inode, GError **error);
// Sets the error for `errno_value`, met while inspecting `pid`.
void procfs_set_error(GError **error, int errno_value, pid_t pid, const char *what);
// Fails with ERROR_NO_PROCESS unless `pid` is a live process (a thread's id is named as such).
bool procfs_check_pid(pid_t pid, GError **error);
