#include "process/memory_use.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "process/procfs.h"

#define STATM_LIMIT  256
#define ROLLUP_LIMIT 4096

struct resident_memory memory_use_resident(pid_t pid)
{
    enum {
        MAPPED,
        RESIDENT,
        OF_FILES,
        FIELDS
    };
    g_autoptr(GString) statm = procfs_read(pid, "statm", STATM_LIMIT);
    char *cursor = statm ? statm->str : NULL;
    int64_t bytes[FIELDS] = {0};

    for (size_t i = 0; cursor && i < FIELDS; i++)
        bytes[i] = strtoll(cursor, &cursor, 10) * getpagesize();
    // One that is exiting maps nothing.
    if (!bytes[MAPPED])
        return (struct resident_memory){-1, -1};
    return (struct resident_memory){bytes[RESIDENT], MAX(bytes[RESIDENT] - bytes[OF_FILES], 0)};
}

static int64_t bytes_after(const GString *rollup, const char *key)
{
    const char *found = rollup ? strstr(rollup->str, key) : NULL;

    return found ? strtoll(found + strlen(key), NULL, 10) * 1024 : -1;
}

int64_t memory_use_private(pid_t pid)
{
    g_autoptr(GString) rollup = procfs_read(pid, "smaps_rollup", ROLLUP_LIMIT);
    const int64_t clean = bytes_after(rollup, "\nPrivate_Clean:");
    const int64_t dirty = bytes_after(rollup, "\nPrivate_Dirty:");

    return clean < 0 || dirty < 0 ? -1 : clean + dirty;
}
