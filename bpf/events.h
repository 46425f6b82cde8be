// The records that the probes' BPF program and the daemon share.
#pragma once

#include <linux/types.h>

#include "bpf/sites.h"
#include "bpf/vm_counters.h"

#define PROBE_MAX_PROCESSES     1024
#define PROBE_MAX_PLACES        48
#define PROBE_UNWINDERS_PER_CPU 2
#define PROBE_TALLIES           (1U << 16)

// The daemon sets the first four, and the kernel the rest.
struct probe_gate {
    __u32 is_open;
    __u32 interval;   // one hit in this many, on average, has its stack walked
    __u64 allowed_ns; // once more is spent, the daemon is woken
    __u64 opened_ns;  // 0 while it is closed
    __u64 spent_ns;   // of the target's CPU, walks included
    __u64 walk_ns;
    __u64 walks;
    __u64 hits;        // while it was open
    __u64 due;         // the hit to walk next
    __u64 last_object; // the VM's count of objects at the last hit
    // The daemon has not answered its wake-up. Hits are only counted, and the watchdog takes the
    // probes out.
    __u32 is_lapsed;
    __u32 padding;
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
    __u32 last_tid;
    __u32 shortest_gap_ns; // between two hits on one thread, which bounds the cost of a trap
    __u64 fresh_slot;      // from SITE_REFILLED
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
    EVENT_HAS_STACK = 1 << 0,
    EVENT_OVER_BUDGET = 1 << 1,
    EVENT_IS_INTERNAL = 1 << 2, // the object has no class
};

// Comes before a raw_sample.
struct raw_event {
    __u32 site;
    __u32 flags;
    __u64 hits;
    __u64 context; // the fiber's execution context
    __u64 frame;   // its innermost control frame; deeper calls lie lower
    __u64 object;
    __u64 value; // a class, a size pool, a result or a count of features, by site
    __u64 key;   // of the class, as in a raw_entry_point, or of the tally
    struct raw_counters counters;
    char name[256]; // of a class or feature
};
