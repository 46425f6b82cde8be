// The kernel's tables for the memo (walk/memo.h).
#pragma once

#include "bpf/unwind.h"

// The daemon sizes these two by the number of CPUs.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct memo_slot);
} memo SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, __u64);
} announced SEC(".maps");

static __always_inline struct memo_slot *memo_slot_of(__u64 key)
{
    const __u32 index = (key >> 32) & settings.memo_mask;

    return bpf_map_lookup_elem(&memo, &index);
}

static __always_inline bool memo_recall(const struct memo_stamps *stamps, struct raw_frame *frame)
{
    const __u64 key = memo_key(stamps, frame);
    const struct memo_slot *slot = memo_slot_of(key);

    return slot && memo_slot_recall(slot, key, stamps, frame);
}

static __always_inline void memo_remember(const struct memo_stamps *stamps,
                                          const struct raw_frame *frame, bool old)
{
    const __u64 key = memo_key(stamps, frame);
    struct memo_slot *slot = memo_slot_of(key);

    if (slot)
        memo_slot_remember(slot, key, stamps, frame, old);
}

// True the first time that a process shows this identity: the daemon has yet to name it.
static __always_inline bool memo_announce(const struct memo_stamps *stamps, __u64 identity)
{
    const __u64 key = identity_mix(stamps->process, identity);
    const __u32 index = (key >> 32) & settings.memo_mask;
    __u64 *slot = bpf_map_lookup_elem(&announced, &index);

    if (!slot || *slot == key)
        return false;
    *slot = key;
    return true;
}
