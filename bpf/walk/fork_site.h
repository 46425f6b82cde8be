// Where in Ruby a process was forked. A child that is only to run another program never leaves that
// place, and is mostly gone before it can be read. But its frames there are its parent's too.
#pragma once

#include "bpf/walk/thread.h"

// The leaf is the C method that forks, which has no instruction of its own. 0 if unreadable.
WALK_INLINE __u64 fork_site_pc(const struct memory *memory, const struct walk_layout *layout,
                               __u64 leaf)
{
    const __u64 caller = leaf + layout->frame_size;
    __u64 pc;
    __u64 word;

    if (!memory_read(memory, caller + FRAME_PC * sizeof(__u64), &pc, sizeof(pc)))
        return 0;
    // Where ZJIT leaves that stale, the word before `jit_return` changes instead.
    if (layout->context_machine_stack &&
        memory_read(memory, caller + FRAME_JIT_RETURN * sizeof(__u64), &word, sizeof(word)) &&
        walk_is_pointer(word) && memory_read(memory, word - sizeof(word), &word, sizeof(word)))
        return pc ^ word;
    return pc;
}

// Leaves `site` as it is unless that thread runs Ruby.
WALK_INLINE void fork_site_note(const struct memory *memory, const struct walk_layout *layout,
                                __u64 thread_pointer, struct fork_site *site)
{
    struct walk_thread thread;

    if (walk_find_thread(memory, layout, thread_pointer, &thread) != WALK_FOUND)
        return;
    site->context = thread.context_address;
    site->leaf = thread.context[CONTEXT_FRAME];
    site->pc = fork_site_pc(memory, layout, site->leaf);
}

// Whether the stack with this leaf is at the site.
WALK_INLINE bool fork_site_holds(const struct memory *memory, const struct walk_layout *layout,
                                 const struct fork_site *site, __u64 leaf)
{
    return site->pc && leaf == site->leaf && fork_site_pc(memory, layout, leaf) == site->pc;
}
