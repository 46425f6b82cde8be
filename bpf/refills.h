// How many objects a hit stands for, where the allocator takes a heap page.
//
// Not the page's free slots: a collection takes back those that are left, and a pool that is
// hardly used would count a whole page for every collection. It is the objects that the pool has
// handed out since it last took a page.
#pragma once

#include "bpf/heap_page.h"
#include "bpf/slots.h"

#define MAX_REFILL_SIZE 8192

// COUNTER_POOLS if there is no such pool.
static __always_inline __u64 refill_pool_of(__u32 slot_size)
{
    __u64 pool = 0;

    while (pool < COUNTER_POOLS && slot_size != (__u32)RUBY_SMALLEST_SLOT << pool)
        pool++;
    WALK_OPAQUE(pool);
    return pool;
}

// A page's list runs from its high addresses down, so its head shows how much is used.
__noinline int refill_note_progress(__u32 index)
{
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);

    for (__u32 i = 0; slot && i < COUNTER_POOLS; i++) {
        struct pool_refill *pool = &slot->refills.pools[i];
        const __u64 span = pool->first_slot & ((1ULL << slot->refills.page.size_log) - 1);
        __u64 head;

        if (pool->first_slot && memory_read(NULL, pool->freelist_word, &head, sizeof(head)) &&
            pool->first_slot - head < span)
            pool->used_slots = pool->free_slots * (pool->first_slot - head) / span;
    }
    return 0;
}

// Ruby 3.2 has pools, but one counter. A page was used up unless a collection came between, and the
// objects since the last hit before a collection are most likely those of the pool that set it off.
static __always_inline __u64 refill_infer(struct refills *refills, const struct pool_refill *last,
                                          __u64 objects, __u64 collections)
{
    const __u64 used = (last->used_slots ? last->used_slots : 1) +
                       (collections != refills->collections ? objects - refills->objects : 0);

    refills->objects = objects;
    refills->collections = collections;
    return collections == last->collections || used > last->free_slots ? last->free_slots : used;
}

// Notes whether the daemon is to hear that a collection has marked. Every collection takes the
// allocator's pages away, so a hit follows it before any slot is used again.
__noinline int refill_note_marking(__u32 index)
{
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);
    __u64 collections[2];
    __u32 flags;

    if (!slot || !memory_read(NULL, slot->counters.gc_counts, collections, sizeof(collections)) ||
        collections[0] + collections[1] == slot->refills.marked_collections ||
        !memory_read(NULL, slot->counters.gc_flags, &flags, sizeof(flags)) ||
        (flags & RUBY_GC_MODE_MASK) == RUBY_GC_MARKING)
        return 0;
    slot->refills.marked_collections = collections[0] + collections[1];
    slot->refills.is_marking_untold = true;
    return 0;
}

// Returns the hit's size, or -1 if it is no refill.
__noinline int refill_measure(__u32 index, __u64 page)
{
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);
    __u64 collections[2] = {0};
    struct fresh_page fresh;
    __u64 objects;

    if (!slot || !walk_fresh_page(NULL, &slot->refills.page, page, &fresh))
        return -1;
    struct refills *refills = &slot->refills;
    const __u64 pool = refill_pool_of(fresh.slot_size);
    const __u64 apart = refills->has_one_counter ? 0 : slot->counters.pool_size;

    if (pool >= COUNTER_POOLS ||
        !memory_read(NULL, slot->counters.allocations + pool * apart, &objects, sizeof(objects)))
        return -1;
    struct pool_refill *last = &refills->pools[pool];
    __u64 size = objects - last->objects;

    if (refills->has_one_counter) {
        memory_read(NULL, slot->counters.gc_counts, collections, sizeof(collections));
        size = refill_infer(refills, last, objects, collections[0] + collections[1]);
        refill_note_progress(index);
    }
    if (refills->wakes_after_marking)
        refill_note_marking(index);
    // Its last page was taken unseen, so this one goes by the one before.
    if (last->opened_ns != slot->gates[PROBE_ALLOC].opened_ns || size > MAX_REFILL_SIZE)
        size = last->opened_ns ? last->size : fresh.free_slots / 2;
    last->opened_ns = slot->gates[PROBE_ALLOC].opened_ns;
    last->objects = objects;
    last->collections = collections[0] + collections[1];
    last->first_slot = fresh.first_slot;
    last->free_slots = fresh.free_slots;
    last->used_slots = 0;
    last->size = size;
    return (int)size;
}
