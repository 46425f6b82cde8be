// Syncs files in a process of its own. A thread that waits for a disk cannot be killed, and would
// keep the daemon from ending, and its port and directory from the next one.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

struct disk_sync;

// Those of the NULL-terminated `names` that are in the directory. A journal commits a file's
// new name with it. The directory itself is not synced, since some file systems lock it meanwhile.
struct disk_sync *disk_sync_start(int directory, const char *const *names);
// Whether it has ended by then. `*cause` becomes 0 or an errno value.
bool disk_sync_wait(struct disk_sync *sync, int64_t timeout_ns, int *cause);
// One that has not ended goes on.
void disk_sync_release(struct disk_sync *sync);

typedef struct disk_sync disk_sync_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(disk_sync_t, disk_sync_release)
