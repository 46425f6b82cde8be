// The VM's own counts, which probes take their totals from.
#pragma once

#include <linux/types.h>

// The last of those in a record also holds any further pools' objects.
#define COUNTER_POOLS 5
#define MAX_POOLS     16

// Where the VM counts objects and the collector's time. Addresses; each is 0 if unknown.
struct counter_layout {
    __u64 allocations; // of the first size pool, or of all
    __u64 gc_ns[2];    // marking and sweeping, or only their sum
    __u64 gc_counts;
    __u64 gc_flags;
    __u16 pool_count;
    __u16 gc_running_bit;
    __u32 pool_size;
};

struct raw_counters {
    __u64 allocations[COUNTER_POOLS];
    __u64 gc_ns[2];
    __u64 collections[2]; // minor, major
    __u32 gc_flags;
    __u32 padding;
};
