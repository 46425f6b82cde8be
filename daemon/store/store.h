// History on disk. Windows come in, threads of its own write, merge and expire them, and any
// thread may read. A fault of the disk is logged once and counted, and never passed on to live
// profiling.
#pragma once

#include "profile/window.h"
#include "store/write_queue.h"

struct store_options {
    const char *path;
    int64_t retention_ns;
    int64_t max_bytes;
    // A wrong clock or retention must not cost all history at once. For this long nothing expires
    // after a step forward, nor what a start finds if any of that is past the retention.
    int64_t grace_ns;
};

struct store_totals {
    int64_t bytes;
    int64_t failed_writes;
    int64_t damaged_files;
    int64_t clock_steps;
};

struct store;

// It fails only if the directory is another daemon's or another user's, and starts no thread.
struct store *store_open(const struct store_options *options, GError **error);
void store_start(struct store *store);
void store_close(struct store *store);

// It does not wait for the disk.
void store_add(struct store *store, const struct window *window);
struct store_totals store_totals(struct store *store);
struct archive *store_archive(const struct store *store);
struct store_faults *store_faults(struct store *store);
// As write_queue_list().
GArray *store_list(struct store *store, GArray *waiting);
