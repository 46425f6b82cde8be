// The requests that are already blocked when their process is first watched. The kernel looks at a
// thread only when it runs, so these are read from outside.
#pragma once

#include "sampler/requests/timeline.h"

struct sleeper {
    uint64_t context;
    pid_t tid;
    int64_t switches; // as task_switches_if_asleep() gives them, until it runs
    const struct labels *labels;
    struct pooled_stack *stack; // may be NULL
    char *peer;                 // an interned GRefString, or NULL
};

// Visits each thread that sleeps within a request. The sleeper is borrowed. It reads the target.
void sleepers_each(const struct stack_namer *namer,
                   void (*visit)(const struct sleeper *sleeper, void *data), void *data);
// When that was last done for the target; 0 if never.
int64_t sleepers_sought_ns(struct target *target);
