// Remembers frames' identities by address, for as long as the collector cannot have reused it.
//
// Working out an identity takes some ten reads, and nearly every frame was seen a moment ago. An
// object can be freed only by a collection that starts marking after it was last in use, and an
// old one only by a major collection. So a slot is stamped with the collector's counts, and is
// dead once they move on. Slots are shared by all CPUs and processes without a lock: a torn or
// overwritten one fails its check and costs only the reads.
#pragma once

#include "bpf/unwind.h"
#include "bpf/walk/identity.h"

struct memo_slot {
    __u64 check;
    __u64 identity;
};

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

static __always_inline void memo_stamp(struct memo_stamps *stamps, __u32 pid,
                                       const struct registration *registration, __u32 gc_flags)
{
    __u64 counts[2]; // minor, major

    stamps->process = identity_mix(registration->instance, pid);
    stamps->young = stamps->old = 0;
    stamps->writable = false;
    if (!registration->layout.gc_counts ||
        !memory_read(NULL, registration->layout.gc_counts, counts, sizeof(counts)))
        return;

    // What is in use between two steps of incremental marking may still go in this collection.
    const bool between_steps =
        (gc_flags & (RUBY_GC_RUNNING | RUBY_GC_MODE_MASK)) == RUBY_GC_MARKING;
    stamps->old = identity_mix(2 + between_steps, counts[1] << 2);
    stamps->young = identity_mix(stamps->old, counts[0]);
    stamps->writable = !(gc_flags & RUBY_GC_RUNNING);
}

// Changes whenever the collector may have freed an object of that age.
static __always_inline __u64 memo_era(const struct memo_stamps *stamps, bool old)
{
    return (old ? stamps->old : stamps->young) & IDENTITY_ERA_MASK;
}

static __always_inline struct memo_slot *memo_slot_of(const struct memo_stamps *stamps,
                                                      const struct raw_frame *frame, __u64 *key)
{
    *key = identity_mix(identity_mix(stamps->process, frame->iseq), frame->entry);

    const __u32 index = (*key >> 32) & settings.memo_mask;
    return bpf_map_lookup_elem(&memo, &index);
}

static __always_inline bool memo_recall(const struct memo_stamps *stamps, struct raw_frame *frame)
{
    __u64 key;
    const volatile struct memo_slot *slot = memo_slot_of(stamps, frame, &key);

    if (!slot)
        return false;
    frame->identity = slot->identity;
    const __u64 stamp = slot->check ^ key ^ frame->identity;
    return stamp == stamps->old || stamp == stamps->young;
}

static __always_inline void memo_remember(const struct memo_stamps *stamps,
                                          const struct raw_frame *frame, bool old)
{
    __u64 key;
    struct memo_slot *slot = memo_slot_of(stamps, frame, &key);

    if (!slot || !stamps->writable)
        return;
    slot->identity = frame->identity;
    slot->check = key ^ frame->identity ^ (old ? stamps->old : stamps->young);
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
