// The unwinder as an event source sees it (unwind.bpf.c).
#pragma once

#include "bpf/half_built.h"
#include "bpf/shared.h"
#include "bpf/walk/identity.h"
#include "bpf/walk/stack.h"
#include "bpf/walk/thread.h"

// The collector's counts as memo.h stamps them, fixed for one sample.
struct memo_stamps {
    __u64 process;
    __u64 young;
    __u64 old;
    bool writable;
};

struct unwinder {
    struct interrupted interrupted; // set by the source
    struct memo_stamps stamps;
    bool has_news;            // a frame that the daemon should name before its code can go away
    struct identity identity; // of the frame in hand
    __u64 entry_frames;       // the outermost with a role: 16 bits each, an index plus one
    struct walk_thread thread;
    struct walk walk;
};

// One for each CPU, as a per-CPU map's values stop at 32 KB. The daemon sets the size.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct unwinder);
} unwinders __weak SEC(".maps");

// Walks the current thread's Ruby stack and sends the sample to the daemon.
int unwind_and_send(__u32 cpu, __u32 pid, __u64 user_ip);
