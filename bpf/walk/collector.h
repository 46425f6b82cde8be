// The collector's flags and counts, in one form for every version.
#pragma once

#include "bpf/walk/object.h"

// Drops the bits that a later version has added between the mode and RUBY_GC_RUNNING.
WALK_INLINE __u32 walk_gc_flags_from(__u32 raw, __u8 running_bit)
{
    const __u32 added = (running_bit - __builtin_ctz(RUBY_GC_RUNNING)) & 31;

    return (raw & RUBY_GC_MODE_MASK) | (raw >> added & ~RUBY_GC_MODE_MASK);
}

// Of the heap whose flags are at `address`. Leaves 0 if they cannot be read.
WALK_INLINE bool walk_gc_flags(const struct memory *memory, const struct walk_layout *layout,
                               __u64 address, __u32 *flags)
{
    const bool is_read = address && memory_read(memory, address, flags, sizeof(*flags));

    *flags = is_read ? walk_gc_flags_from(*flags, layout->gc_running_bit) : 0;
    return is_read;
}

// With several Ractors, code and classes are freed only by a collection of all their heaps, and
// only the Ractor that starts one counts it. But it first stops the others, and that is counted for
// all. So each such stop is taken for a major collection.
WALK_INLINE bool walk_add_barriers(const struct memory *memory, const struct walk_layout *layout,
                                   __u64 *major_count)
{
    __u32 barriers = 0;

    if (layout->barriers && !memory_read(memory, layout->barriers, &barriers, sizeof(barriers)))
        return false;
    *major_count += barriers;
    return true;
}
