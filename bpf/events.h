// The records that the probes' BPF program and the daemon share.
#pragma once

#include <linux/types.h>

#include "bpf/fault.h"
#include "bpf/page_layout.h"
#include "bpf/sites.h"
#include "bpf/vm_counters.h"

#define PROBE_MAX_PROCESSES     1024
#define PROBE_MAX_PLACES        64
#define PROBE_UNWINDERS_PER_CPU 2
#define PROBE_TALLIES           (1U << 16)

struct probe_stretch { // of volume
    __u32 length;
    __u32 passed;
    __u32 point;
};

// A hit's size is 1, or for allocations the objects that it stands for. Volume is a sum of sizes.
//
// The daemon sets the first five, and the kernel the rest.
struct probe_gate {
    __u32 is_open;
    __u32 interval;   // a stack is walked once in this much volume, on average
    __u64 allowed_ns; // once more is spent, the daemon is woken
    __u64 opened_ns;  // 0 while it is closed
    __u64 ends_ns;    // no stack is walked once the clock, less `slowed_ns`, is past this
    __u64 spent_ns;   // of the target's CPU, walks included
    __u64 slowed_ns;  // likewise, but never more than has passed
    __u64 walk_ns;
    __u64 walks;
    __u64 volume;         // while it was open
    __u64 sampled_volume; // the part whose walks were left to chance
    // The daemon has not answered its wake-up. Hits are only counted, and the watchdog takes the
    // probes out.
    __u32 is_lapsed;
    struct probe_stretch stretch;
};

// The page that one size pool took last (bpf/refills.h).
struct pool_refill {
    __u64 freelist_word; // see ruby/object_cache.h; the daemon sets it, and 0 is unknown
    __u64 opened_ns;     // the gate's, then
    __u64 objects;       // the VM's counts, then
    __u64 collections;
    __u64 first_slot;
    __u32 free_slots;
    __u32 used_slots; // at least
    __u32 size;       // of that hit
    __u32 padding;
};

struct refills {
    struct heap_page_layout page;
    __u16 has_one_counter; // for several pools
    struct pool_refill pools[COUNTER_POOLS];
    __u64 objects; // the VM's counts at the last hit, if it has one counter
    __u64 collections;
    __u64 fresh_slot; // of the last sample, until its class is sent

    // For a watch on a list of free slots (sampler/probes/cycles.h):
    __u32 wake_in; // samples until one wakes the daemon; 0 for never
    __u32 hits_left;
    __u64 watched_word;
    __u64 watched_head; // as the last hit found it
    __u64 watched_object;

    // For following objects (sampler/probes/survivors.h):
    __u32 wakes_after_marking;
    __u32 is_marking_untold;
    __u64 marked_collections; // their count at the last such wake-up
};

// One probed process. The daemon has these mapped, and steers the probes through them.
struct probe_slot {
    __u64 instance; // of the registration that it describes
    struct counter_layout counters;
    __u64 loaded_features; // address of the VM's variable; 0 if unknown
    __u32 place_count;
    __u16 has_exited; // the kernel sets these two
    __u16 fatal_signal;
    struct probe_place places[PROBE_MAX_PLACES];
    struct probe_gate gates[PROBE_KINDS];
    __u64 last_hit_ns;
    __u32 watch_trap_ns;
    __u32 padding;
    struct refills refills;
};

// Calls with one stack, after the first, which is sent. A tally is free once the gate that it was
// made under has closed, so nobody has to give it back, or even to have heard of it.
struct probe_tally {
    __u64 key;
    __u64 count;
    __u64 opened_ns;
    __u64 slot;
};

enum event_flag {
    EVENT_OVER_BUDGET = 1 << 0,
    EVENT_IS_INTERNAL = 1 << 1, // the object has no class
    EVENT_IS_AWAITED = 1 << 2,  // see `wake_in`
    EVENT_HAS_MARKED = 1 << 3,  // see `wakes_after_marking`
};

// Comes before a raw_sample.
struct raw_event {
    __u32 site;
    __u32 flags;
    __u32 weight; // its size divided by the chance that its stack had; 0 if it has none
    __u32 pool;
    __u64 volume;  // the gate's
    __u64 context; // the fiber's execution context
    __u64 frame;   // its innermost control frame; deeper calls lie lower
    // An object that is being allocated has no class yet, so the next hit describes it.
    __u64 fresh;
    __u64 object;
    __u64 value; // the object's class, a result or a count of features, by site
    __u64 key;   // of the class, as in a raw_entry_point, or of the tally
    struct raw_counters counters;
    union {
        char name[256];         // of a class or feature
        struct raw_fault fault; // all that an event of faults.bpf.c has
    };
};
