// The snapshot of a master process together with its workers': its Ruby children, and theirs.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <glib.h>

struct snapshot_taker {
    // One process's snapshot, as print.h makes it. NULL without an error leaves a child out.
    GBytes *(*take)(pid_t pid, bool is_worker, void *data, GError **error);
    void *data;
    bool wants_json;
    const GArray *candidates; // of pid_t: the processes that may be workers
};

// It fails only if the master's does. A worker that cannot be read is listed with the cause.
GBytes *snapshot_with_workers(const struct snapshot_taker *taker, pid_t master, GError **error);
