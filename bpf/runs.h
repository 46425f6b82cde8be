// A cache in front of the memo: the identities of several frames in a row, in one cache line.
//
// A sample finds the processor's caches cold, and a miss for each frame would be half its cost.
// Runs are counted from the root, where stacks agree. They hold only what the memo has as old, so
// they die at the same major collection; any other frame has 0, and is looked up by itself.
#pragma once

#include "bpf/unwind.h"

// The daemon sets its size. Being mappable aligns the runs with cache lines.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct run);
} runs SEC(".maps");

// The frames of the run that is `number` from the root, or NULL if it would not be whole.
static __always_inline struct raw_frame *run_frames(struct walk *walk, __u64 number)
{
    __u64 first = walk->sample.depth - (number + 1) * RUN_FRAMES;

    WALK_OPAQUE(first);
    if (first > RAW_MAX_FRAMES + 1 - RUN_FRAMES)
        return NULL;
    WALK_OPAQUE(first);
    return &walk->sample.frames[first];
}

static __always_inline __u64 run_key(const struct memo_stamps *stamps,
                                     const struct raw_frame frames[RUN_FRAMES])
{
    __u64 key = stamps->process;

#pragma unroll
    for (__u32 i = 0; i < RUN_FRAMES; i++)
        key = identity_mix(identity_mix(key, frames[i].iseq), frames[i].entry);
    return key;
}

static __always_inline struct run *run_of(__u64 key)
{
    const __u32 index = (key >> 32) & settings.run_mask;

    return bpf_map_lookup_elem(&runs, &index);
}

// Runs are shared without a lock too, so this is taken of a copy.
static __always_inline __u64 run_check(const struct run *run, __u64 key,
                                       const struct memo_stamps *stamps)
{
    __u64 check = key ^ stamps->old;

#pragma unroll
    for (__u32 i = 0; i < RUN_FRAMES; i++)
        check = identity_mix(check, run->identities[i]);
    return check;
}
