// What a process has mapped: machine code from files, or anonymous memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset; // in the file
    uint64_t device;
    uint64_t inode;
    char *path; // as the process saw it; the file may be gone or replaced
};

// An array of `struct mapping`, by address, from the text of /proc/PID/maps.
GArray *maps_parse(const char *text);
GArray *maps_read(pid_t pid, GError **error);
// The same of its private, writable memory that is of no file.
GArray *maps_read_anonymous(pid_t pid, GError **error);
