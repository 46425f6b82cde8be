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

// Starts the load of a set that will soon be needed.
static __always_inline void memo_fetch(const struct memo_stamps *stamps,
                                       const struct raw_frame *frame)
{
    const volatile struct memo_set *set = memo_set_of(memo_key(stamps, frame));

    if (set)
        (void)set->slots[0].check;
}

static __always_inline enum memo_age memo_recall(const struct memo_stamps *stamps,
                                                 struct raw_frame *frame)
{
    const __u64 key = memo_key(stamps, frame);
    const struct memo_set *set = memo_set_of(key);

    return set ? memo_set_recall(set, key, stamps, frame) : MEMO_UNKNOWN;
}

// Returns an enum news, or 0 if the process has shown this identity before.
static __always_inline __u32 memo_remember(const struct memo_stamps *stamps,
                                           const struct raw_frame *frame,
                                           const struct identity *identity)
{
    const __u64 key = memo_key(stamps, frame);
    struct memo_set *set = memo_set_of(key);

    if (!set)
        return 0;
    const __u64 change = frame->identity ^ memo_set_remember(set, key, stamps, frame->identity,
                                                             identity->old ? MEMO_OLD : MEMO_YOUNG);
    if (!change)
        return 0;
    // Code that has only entered a new era has outlived a major collection.
    return identity->old && (identity->is_vouched || !(change & IDENTITY_HASH_MASK))
               ? NEWS_OF_LASTING_CODE
               : NEWS_URGENT;
}

// True the first time that a process shows this class: the daemon has yet to name it.
static __always_inline bool memo_announce(const struct memo_stamps *stamps, __u64 class_key)
{
    const __u64 key = identity_mix(stamps->process, class_key);
    struct memo_set *set = memo_set_of(key);

    return set && memo_set_remember(set, key, stamps, key, MEMO_UNKNOWN) != key;
}
