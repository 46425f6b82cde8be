#include "process/title_mark.h"

#include "bpf/walk/identity.h"
#include "process/procfs.h"

#define STAT_LIMIT      2048
#define ARG_START_FIELD 48
#define MARKED_WORDS    32

static uint64_t find_arguments(pid_t pid)
{
    g_autoptr(GString) stat = procfs_read(pid, "stat", STAT_LIMIT);

    return procfs_stat_number(stat, ARG_START_FIELD);
}

bool title_mark_holds(struct title_mark *mark, const struct memory *memory)
{
    const uint64_t before = mark->hash;
    uint64_t words[MARKED_WORDS];

    if (!mark->address)
        mark->address = find_arguments(memory->pid);

    const size_t count = memory_read_words(memory, mark->address, words, MARKED_WORDS);
    mark->hash = count;
    for (size_t i = 0; i < count; i++)
        mark->hash = identity_mix(mark->hash, words[i]);
    return count && mark->hash == before;
}
