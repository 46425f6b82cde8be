// Remembers frames' identities by address, for as long as the collector cannot have reused it.
//
// Working out an identity takes up to a dozen reads, and nearly every frame was seen a moment ago.
// An object can be freed only by a collection that starts marking after it was last in use, and an
// old one only by a major collection. So a slot is stamped with the collector's counts, and is
// dead once they move on. Slots are shared by all CPUs and processes without a lock: a torn or
// overwritten one fails its check and costs only the reads.
#pragma once

#include "bpf/walk/collector.h"
#include "bpf/walk/identity.h"

#define MEMO_WAYS 4

struct memo_slot {
    __u64 check;
    __u64 identity; // XOR memo_salt()
};

// One cache line. With a single slot for each key, frames that share it would always miss.
struct memo_set {
    struct memo_slot slots[MEMO_WAYS];
};

enum memo_age {
    MEMO_UNKNOWN,
    MEMO_YOUNG,
    MEMO_OLD,
};

// The collector's counts, fixed for one sample.
struct memo_stamps {
    __u64 process;
    __u64 young;
    __u64 old;
    __u64 chance; // differs from sample to sample
    bool writable;
};

// Its top bits are the era. They count, so that an era recurs only after 2,048 collections.
WALK_INLINE __u64 memo_stamp_of(__u64 collections, bool young, bool between_steps)
{
    const __u64 era = collections << 2 | (__u64)young << 1 | !between_steps;

    return era << IDENTITY_ERA_SHIFT | (identity_mix(1, era) & ~IDENTITY_ERA_MASK);
}

// `*settled` is the process's: its counts when it was last seen not to be marking.
WALK_INLINE void memo_stamp(const struct memory *memory, const struct walk_layout *layout,
                            const struct raw_sample *sample, __u32 gc_flags, __u64 *settled,
                            struct memo_stamps *stamps)
{
    __u64 counts[2]; // minor, major

    stamps->process = identity_mix(sample->instance, sample->pid);
    stamps->chance = sample->time_ns;
    stamps->young = stamps->old = 0;
    stamps->writable = false;
    if (!layout->gc_counts || !memory_read(memory, layout->gc_counts, counts, sizeof(counts)) ||
        !walk_add_barriers(memory, layout, &counts[1]))
        return;

    const bool is_marking = (gc_flags & RUBY_GC_MODE_MASK) == RUBY_GC_MARKING;
    const __u64 both = counts[1] << 32 | (__u32)counts[0];
    if (!is_marking && *settled != both)
        *settled = both;
    // A collection is counted as it begins, but frees nothing until it has marked.
    const bool is_next_major = is_marking && both == *settled + (1ULL << 32);
    // What is in use between two steps of incremental marking may still go in this collection.
    const bool between_steps = is_marking && !is_next_major && !(gc_flags & RUBY_GC_RUNNING);

    stamps->old = memo_stamp_of(counts[1] - is_next_major, false, between_steps);
    stamps->young = memo_stamp_of(counts[0] + counts[1] - is_next_major, true, between_steps);
    stamps->writable = is_next_major || !(gc_flags & RUBY_GC_RUNNING);
}

// Changes whenever the collector may have freed an object of that age.
WALK_INLINE __u64 memo_era(const struct memo_stamps *stamps, bool old)
{
    return (old ? stamps->old : stamps->young) & IDENTITY_ERA_MASK;
}

// A raw frame's identity, from its parts.
WALK_INLINE __u64 memo_compose(const struct memo_stamps *stamps, const struct identity *identity,
                               __u64 role)
{
    return identity_hash(identity) | (role & IDENTITY_ROLE_MASK) << IDENTITY_ROLE_SHIFT |
           (identity->is_vouched ? 0 : memo_era(stamps, identity->old));
}

// Its upper half chooses the set.
WALK_INLINE __u64 memo_key(const struct memo_stamps *stamps, const struct raw_frame *frame)
{
    return identity_mix(identity_mix(stamps->process, frame->iseq), frame->entry);
}

// Forks have equal identities, and one's slot must not pass for proof that another has shown it.
WALK_INLINE __u64 memo_salt(const struct memo_stamps *stamps)
{
    return stamps->process & IDENTITY_HASH_MASK;
}

WALK_INLINE enum memo_age memo_set_recall(const volatile struct memo_set *set, __u64 key,
                                          const struct memo_stamps *stamps, struct raw_frame *frame)
{
    for (__u32 way = 0; way < MEMO_WAYS; way++) {
        const __u64 identity = set->slots[way].identity;
        const __u64 stamp = set->slots[way].check ^ key ^ identity;

        if (stamp == stamps->old || stamp == stamps->young) {
            frame->identity = identity ^ memo_salt(stamps);
            return stamp == stamps->old ? MEMO_OLD : MEMO_YOUNG;
        }
    }
    return MEMO_UNKNOWN;
}

// The slot that had this identity in any era, or else a free one, or else one by `chance`.
WALK_INLINE struct memo_slot *memo_set_choose(struct memo_set *set, __u64 identity, __u64 chance)
{
    for (__u32 way = 0; way < MEMO_WAYS; way++) {
        const __u64 there = set->slots[way].identity;
        if (!there || ((there ^ identity) & IDENTITY_HASH_MASK) == 0)
            return &set->slots[way];
    }
    return &set->slots[(identity_mix(identity, chance) >> 32) % MEMO_WAYS];
}

// Returns the identity that the slot had, dead or alive.
WALK_INLINE __u64 memo_set_remember(struct memo_set *set, __u64 key,
                                    const struct memo_stamps *stamps, __u64 identity,
                                    enum memo_age age)
{
    const __u64 salted = identity ^ memo_salt(stamps);
    struct memo_slot *slot = memo_set_choose(set, salted, stamps->chance);
    const __u64 before = slot->identity;

    slot->identity = salted;
    slot->check = stamps->writable && age != MEMO_UNKNOWN
                      ? key ^ salted ^ (age == MEMO_OLD ? stamps->old : stamps->young)
                      : 0;
    return before ^ memo_salt(stamps);
}

// Stands for the class until the collector may have freed it.
WALK_INLINE __u64 memo_class_key(const struct memo_stamps *stamps, const struct walk_layout *layout,
                                 const struct ruby_object *klass)
{
    return klass->address ^ memo_era(stamps, walk_is_old(layout, klass));
}
