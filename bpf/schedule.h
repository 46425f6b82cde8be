// The records that the scheduler's BPF programs and the daemon share.
#pragma once

#include <linux/types.h>

#define SCHEDULE_MAX_THREADS 32768

enum native_state {
    NATIVE_UNSEEN,
    NATIVE_ON_CPU,
    NATIVE_RUNNABLE,
    NATIVE_ASLEEP,
};

// One word, so that it is written and read whole.
union native_status {
    struct {
        __u32 switches; // on to a CPU or off one
        __u16 cpu;
        __u8 state;         // enum native_state
        __u8 is_half_built; // its leaf frame, as it was preempted; see half_built.h
    };
    __u64 word;
};

struct native_thread {
    union native_status status;
    __u64 user_ip; // as it was last preempted
    // Its state at the last tick that it has changed since. The daemon comes later than that, and
    // may itself take the thread's CPU.
    __u64 tick_ns;
    __u64 state_at_tick;
};

enum glimpse_result {
    GLIMPSE_TAKEN,
    GLIMPSE_OFF_CPU,      // the CPU runs another task
    GLIMPSE_OTHER_THREAD, // the native thread runs another Ruby thread
};
