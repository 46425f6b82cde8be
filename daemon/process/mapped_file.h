// The file behind a mapping, in whatever mount namespace. Finding it and reading it can both stall
// (process/stalls.h), so the daemon leaves this to its workers.
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "process/maps.h"

// A mapping in one piece, as a worker is told of it.
struct mapping_message {
    pid_t pid;
    struct mapping mapping; // but for its path
    char path[PATH_MAX];
};

void mapping_message_fill(struct mapping_message *message, pid_t pid,
                          const struct mapping *mapping);
// It borrows the path.
struct mapping mapping_message_read(const struct mapping_message *message);

typedef struct found_file {
    int handle;          // with O_PATH, which asks nothing of the file system, even as it is closed
    struct statx status; // as the kernel last had it
} found_file_t;

// Finds the very file that is mapped. On failure errno is set: ENOENT if it is no longer mapped
// there and cannot be found by its name.
bool found_file_of_mapping(struct found_file *file, pid_t pid, const struct mapping *mapping);
// A regular file as that process sees the path: no link leads out of its root.
bool found_file_in_root(struct found_file *file, pid_t pid, const char *path);
// Opens it for the length of the call. False, with errno set, if it cannot be opened.
bool found_file_read(const struct found_file *file, void (*read)(int fd, void *data), void *data);
void found_file_clear(struct found_file *file);

#define FOUND_FILE_NONE                                                                            \
    {                                                                                              \
        .handle = -1                                                                               \
    }
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(found_file_t, found_file_clear)
