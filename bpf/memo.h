// The kernel's table for the memo (walk/memo.h).
#pragma once

#include "bpf/unwind.h"

// The daemon sets its size. Being mappable aligns the sets with cache lines.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct memo_set);
} memo SEC(".maps");

static __always_inline struct memo_set *memo_set_of(__u64 key)
{
    const __u32 index = (key >> 32) & settings.memo_mask;

    return bpf_map_lookup_elem(&memo, &index);
}

static __always_inline enum memo_age memo_recall(const struct memo_stamps *stamps,
                                                 struct raw_frame *frame)
{
    const __u64 key = memo_key(stamps, frame);
    const struct memo_set *set = memo_set_of(key);

    return set ? memo_set_recall(set, key, stamps, frame) : MEMO_UNKNOWN;
}

// True the first time that a process shows this identity: the daemon has yet to name it.
static __always_inline bool memo_remember(const struct memo_stamps *stamps,
                                          const struct raw_frame *frame, bool old)
{
    const __u64 key = memo_key(stamps, frame);
    struct memo_set *set = memo_set_of(key);

    return set && memo_set_remember(set, key, stamps, frame->identity, old ? MEMO_OLD : MEMO_YOUNG);
}

// The same for a class's key.
static __always_inline bool memo_announce(const struct memo_stamps *stamps, __u64 class_key)
{
    const __u64 key = identity_mix(stamps->process, class_key);
    struct memo_set *set = memo_set_of(key);

    return set && memo_set_remember(set, key, stamps, key, MEMO_UNKNOWN);
}
