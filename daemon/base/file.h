// Files, read up to a limit. An error gives only the cause, for the caller to name the file.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <glib.h>

// The next `limit` bytes, or all if there are fewer, with a NUL after them. NULL with errno set.
GString *file_read_start(int fd, size_t limit);
// The whole file. One that is longer than `limit` is an error.
GBytes *file_read(const char *path, size_t limit, GError **error);
GBytes *file_read_fd(int fd, size_t limit, GError **error);
// To any descriptor, even one that does not block. On failure, sets errno.
bool file_write_all(int fd, GBytes *content);
// Makes a file of mode 0600 that must not exist yet. Returns 0 or an errno value.
int file_write_new(int directory, const char *name, GBytes *content);
// For reading, at a path that another controls: never a device or a pipe. -1 on failure.
int file_open_regular(const char *path);
