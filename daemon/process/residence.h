// Which of a process's pages are in memory, by /proc/PID/pagemap.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <glib.h>

#include "process/memory.h"

#define RESIDENCE_MAX_PAGES 512 // that one call counts

struct residence {
    const struct memory *memory; // whose account pays
    int file;                    // -1 if it could not be opened
};

// Of some pages, how many are each.
struct resident_pages {
    uint32_t present;
    uint32_t of_files; // or of shared memory
    uint32_t private;  // anonymous, and mapped by no other process
};

struct residence residence_open(const struct memory *memory);
void residence_close(struct residence *residence);
// False if it cannot be told, as of a process that has exited.
bool residence_count(const struct residence *residence, uint64_t address, size_t pages,
                     struct resident_pages *counts);
// The whole process's, in bytes; -1 if it cannot be told.
int64_t residence_size(pid_t pid);

typedef struct residence residence_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(residence_t, residence_close)
