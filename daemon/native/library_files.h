// What unwinding needs of a mapped file, copied into memory by a worker (process/workers.h).
#pragma once

#include "process/maps.h"

// Each is -1 where there is none. A copy has the file's headers and tables, and holes for the rest.
typedef struct library_files {
    int handle; // of the file itself, which keeps its inode from being reused
    int copy;
    int debug_copy; // sought in the process's own root, and then in ours
} library_files_t;

// False if it is worth another try later, or the process has gone.
bool library_files_fetch(struct library_files *files, pid_t pid, const struct mapping *mapping);
void library_files_clear(struct library_files *files);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(library_files_t, library_files_clear)
