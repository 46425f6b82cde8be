// Who holds a thread's GVL, and who waits for it.
#pragma once

#include "bpf/walk/thread.h"

#define GVL_STATUS_MASK 3
// Around its holder lie its mutex and its condition variables.
#define GVL_BYTES_BEFORE 64
#define GVL_BYTES_AFTER  192

static __always_inline __u64 gvl_word(__u64 address)
{
    __u64 word = 0;

    memory_read(NULL, address, &word, sizeof(word));
    return word;
}

static __always_inline __u64 gvl_base(const struct gvl_layout *gvl, __u64 vm,
                                      const struct walk_thread *thread)
{
    return gvl->is_in_ractor ? thread->words[THREAD_RACTOR] : vm;
}

static __always_inline bool gvl_is_contended(const struct gvl_layout *gvl, __u64 base)
{
    return gvl_word(base + gvl->queue) != base + gvl->queue;
}

// For a thread that does not hold it. A node that has left the queue may keep its links, but
// nothing links back to it.
static __always_inline bool gvl_is_wanted_by(const struct gvl_layout *gvl, __u64 thread)
{
    const __u64 node = thread + gvl->thread_node;
    const __u64 previous = gvl_word(node + sizeof(__u64));

    return (previous && previous != node && gvl_word(previous) == node) ||
           (gvl->thread_status && (gvl_word(thread + gvl->thread_status) & GVL_STATUS_MASK) == 0);
}

static __always_inline bool gvl_has_futex(const struct gvl_layout *gvl, __u64 base, __u64 futex)
{
    return futex - (base + gvl->holder - GVL_BYTES_BEFORE) < GVL_BYTES_BEFORE + GVL_BYTES_AFTER;
}
