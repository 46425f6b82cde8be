// What a thread is doing, and what to call it.
#pragma once

#include <stdbool.h>

#include "profile/frame.h"

enum thread_state {
    THREAD_RUNNING,
    THREAD_GVL_WAIT,
    THREAD_CPU_WAIT,
    THREAD_BLOCKED,
};

// What the kernel and the VM say of it.
struct thread_signs {
    bool is_on_cpu;
    bool is_runnable; // but off a CPU
    bool is_parked;   // an M:N thread without a native one
    bool holds_gvl;
    bool wants_gvl;
};

enum thread_state thread_state_from(const struct thread_signs *signs);
const char *thread_state_name(enum thread_state state);
// A new reference to the frame that goes on top of a stack in this state, so that the method below
// is not blamed for the wait. NULL if it has none.
const struct frame *thread_state_leaf(enum thread_state state);
// A new string: its name or, if that is NULL or empty, where its outermost frame begins.
char *thread_title(const char *name, const struct frame *root);
