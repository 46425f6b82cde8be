// Recognises a whole stack, so that only its leaf needs an identity and a place in the ring.
//
// A key stands for the addresses and program counters of all frames but the leaf. Those mean the
// same code for as long as it is all old and no major collection has come, so the key has that
// stamp too, and only a stack of such code gets one. A stack with a role never does: its entry
// points are read from its frames. The daemon lists a key here once it has kept the frames' names.
#pragma once

#include "bpf/unwind.h"

#define MIN_CALLERS 8
// One sample in so many goes whole, or the daemon would take its callers' names to be unused.
#define WHOLE_SAMPLES 64

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, CALLERS_SETS);
    __type(key, __u32);
    __type(value, struct callers_set);
} known_callers SEC(".maps");

// Gives the sample its key. Returns whether the daemon has those callers.
__noinline int callers_look_up(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || unwinder->walk.sample.depth <= MIN_CALLERS)
        return false;
    struct raw_sample *sample = &unwinder->walk.sample;
    const __u64 depth = sample->depth;
    __u64 key = unwinder->stamps.process ^ unwinder->stamps.old;

    for (__u64 i = 1; i <= RAW_MAX_FRAMES && i < depth; i++) {
        const struct raw_frame *frame = &sample->frames[i];
        const __u64 place = (__u64)frame->pc << 32 | (__u32)frame->kind << 16 | frame->scopes;

        key = identity_mix(key, identity_mix(identity_mix(0, frame->entry), place) + frame->iseq);
    }
    sample->callers = key = identity_mix(key, depth) | 1;

    if ((identity_mix(key, sample->time_ns) >> 32) % WHOLE_SAMPLES == 0)
        return false;
    const __u32 index = CALLERS_SET_OF(key);
    const struct callers_set *set = bpf_map_lookup_elem(&known_callers, &index);

    for (__u32 way = 0; set && way < CALLERS_WAYS; way++) {
        if (set->keys[way] == key)
            return true;
    }
    return false;
}
