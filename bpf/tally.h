// Counts calls in the kernel. A loop makes them faster than any ring could carry them, so only the
// first with each stack is sent; the daemon reads the counts of the rest in place.
#pragma once

#include "bpf/slots.h"
#include "bpf/unwind.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct probe_tally);
} tallies SEC(".maps");

static __always_inline __u64 tally_mix_text(__u64 hash, const struct raw_text *text)
{
    for (__u32 i = 0; i < sizeof(text->bytes) && i < text->length; i++)
        hash = identity_mix(hash, text->bytes[i]);
    return hash;
}

// Each of these three adds to the event's key. Apart, they are verified once and not per path.
__noinline int tally_mix_frames(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return 0;
    struct walk *walk = &unwinder->walk;
    __u64 key = walk->event.key;
    for (__u32 i = 0; i <= RAW_MAX_FRAMES && i < walk->sample.depth; i++)
        key = identity_mix(key, walk->sample.frames[i].identity + walk->sample.frames[i].pc);
    walk->event.key = key;
    return 0;
}

__noinline int tally_mix_thread(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (unwinder)
        unwinder->walk.event.key =
            tally_mix_text(unwinder->walk.event.key, &unwinder->walk.sample.thread_name);
    return 0;
}

__noinline int tally_mix_endpoint(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || !unwinder->walk.sample.entry_point_count)
        return 0;
    const struct raw_sample *sample = &unwinder->walk.sample;
    const struct raw_entry_point *last =
        &sample->entry_points[(sample->entry_point_count - 1) % RAW_MAX_ENTRY_POINTS];
    const __u64 key = identity_mix(
        identity_mix(unwinder->walk.event.key, sample->entry_points[0].key), last->key);

    unwinder->walk.event.key =
        last->role == RAW_ROLE_ACTION ? tally_mix_text(key, &sample->action) : key;
    return 0;
}

static __always_inline __u64 tally_opened_ns(__u32 slot_index)
{
    const struct probe_slot *slot = bpf_map_lookup_elem(&slots, &slot_index);

    return slot ? slot->gates[PROBE_CALLS].opened_ns : 0;
}

// Counts the call or sends it. One that is sent with a key starts that tally.
__noinline int tally_call(__u32 cpu, __u32 slot_index)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return 0;
    struct raw_event *event = &unwinder->walk.event;
    const struct raw_sample *sample = &unwinder->walk.sample;

    event->key = identity_mix(event->key + event->flags, (__u64)event->site << 32 | sample->tid);
    tally_mix_frames(cpu);
    tally_mix_thread(cpu);
    tally_mix_endpoint(cpu);
    // One round leaves a word's top bits, such as the last frame's era, out of the index.
    event->key = identity_mix(event->key, 0);

    const __u32 index = event->key % PROBE_TALLIES;
    struct probe_tally *tally = bpf_map_lookup_elem(&tallies, &index);
    if (!tally)
        return 0;
    if (tally->key == event->key) {
        __sync_fetch_and_add(&tally->count, 1);
        return 0;
    }
    if (tally->opened_ns && tally->opened_ns == tally_opened_ns(tally->slot))
        event->key = 0;
    if (unwind_send(cpu) && event->key)
        *tally = (struct probe_tally){event->key, 0, tally_opened_ns(slot_index), slot_index};
    return 0;
}
