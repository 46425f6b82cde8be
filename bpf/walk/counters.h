// Reads the VM's own counts, which probes take their totals from.
#pragma once

#include "bpf/vm_counters.h"
#include "bpf/walk/collector.h"

WALK_INLINE bool walk_counter(const struct memory *memory, __u64 address, void *to, __u32 size)
{
    return !address || memory_read(memory, address, to, size);
}

// Those that the layout lacks are 0.
WALK_INLINE bool walk_counters(const struct memory *memory, const struct counter_layout *layout,
                               struct raw_counters *to)
{
    *to = (struct raw_counters){0};
    for (__u32 i = 0; i < COUNTER_POOLS && i < layout->pool_count; i++) {
        if (!walk_counter(memory, layout->allocations + i * layout->pool_size, &to->allocations[i],
                          sizeof(__u64)))
            return false;
    }
    for (__u32 i = COUNTER_POOLS; i < MAX_POOLS && i < layout->pool_count; i++) {
        __u64 count;

        if (!memory_read(memory, layout->allocations + i * layout->pool_size, &count,
                         sizeof(count)))
            return false;
        to->allocations[COUNTER_POOLS - 1] += count;
    }
    if (!walk_counter(memory, layout->gc_flags, &to->gc_flags, sizeof(to->gc_flags)))
        return false;
    to->gc_flags = walk_gc_flags_from(to->gc_flags, layout->gc_running_bit);
    return walk_counter(memory, layout->gc_ns[0], &to->gc_ns[0], sizeof(__u64)) &&
           walk_counter(memory, layout->gc_ns[1], &to->gc_ns[1], sizeof(__u64)) &&
           walk_counter(memory, layout->gc_counts, to->collections, sizeof(to->collections));
}
