// The unwinder as an event source sees it (unwind.bpf.c).
#pragma once

#include "bpf/half_built.h"
#include "bpf/shared.h"
#include "bpf/walk/entry_frames.h"
#include "bpf/walk/thread.h"

#define WALK_BATCH 8
#define RUN_FRAMES 7
#define RUN_BATCH  12
#define MAX_RUNS   ((RAW_MAX_FRAMES + 1) / RUN_FRAMES)

struct run { // see runs.h
    __u64 check;
    __u64 identities[RUN_FRAMES];
};

// Whether a sample shows something that the daemon has yet to name.
enum news {
    NEWS_OF_LASTING_CODE = 1 << 0,
    NEWS_URGENT = 1 << 1, // the next collection may take it away
};

struct unwinder {
    struct interrupted interrupted; // set by the source
    __u64 context;                  // likewise, to walk that fiber and not the running one
    __u64 first_frame;              // likewise, to begin there and not at the leaf
    __u32 needs_callers;            // likewise
    __u32 users;                    // of a probe's, which may be preempted by another
    __u64 registers[ARCH_REGISTER_WORDS];
    struct memo_stamps stamps;
    __u32 news;               // enum news
    struct identity identity; // of the frame in hand
    struct raw_frame leaf;    // as the walk left it
    struct entry_frames entry_frames;
    __u64 entry_addresses[RAW_MAX_ENTRY_POINTS]; // the control frame of each entry point
    __u32 last_entry_decides;                    // so that no frame within it could matter
    struct run run;                              // in hand
    __u64 run_keys[MAX_RUNS + RUN_BATCH];
    struct walk_thread thread;
    struct walk walk;
    struct raw_native room; // for what follows the walk's sample
};

// One for each CPU, or two for probes, as a per-CPU map's values stop at 32 KB. The daemon sets the
// size.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct unwinder);
} unwinders __weak SEC(".maps");

// The daemon sets its size.
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} samples __weak SEC(".maps");

// The start of unwind_take(). Returns whether there is a stack to walk.
int unwind_begin(__u32 cpu, __u32 pid);
// Fills in the sample of the current thread, with up to `steps` control frames, rounded up to a
// batch. Returns whether the thread runs Ruby.
int unwind_take(__u32 cpu, __u32 pid, __u64 user_ip, __u32 steps);
// Makes the class the event's value.
int unwind_note_class(__u32 cpu, __u64 value);
// Returns whether the ring had room.
int unwind_send(__u32 cpu);
