// Keeps up with one process's REVISION file (process/revision.h), without waiting for it.
//
// The file is read again only when the process has moved, as Puma does for a phased restart. One
// that is rewritten under a running process says nothing of the code that this has loaded.
#pragma once

#include <glib.h>

#include "process/revision.h"

struct revision_watch {
    char *version; // NULL while none has been found
    struct revision_places places;
    struct revision_lookup *lookup; // under way, or NULL
    int64_t retry_ns;               // after one that failed; else 0
};

// The threads that wait for workers. The workers must have been interrupted before it is freed.
GThreadPool *revision_pool_new(void);
void revision_pool_free(GThreadPool *pool);

// Starts from what is known already.
void revision_watch_set(struct revision_watch *watch, const struct revision_places *places,
                        const char *version);
void revision_watch_inherit(struct revision_watch *watch, const struct revision_watch *parent);
// Begins a lookup if these places call for one.
void revision_watch_move(struct revision_watch *watch, GThreadPool *pool, pid_t pid,
                         const struct revision_places *places);
// Whether a lookup has ended since the last call.
bool revision_watch_poll(struct revision_watch *watch);
void revision_watch_clear(struct revision_watch *watch);
