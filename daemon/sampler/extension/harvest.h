// Turns the tree and the steps in a process's file into samples. The process may write anything
// there at any time, so each field is read once, and then checked.
#pragma once

#include "sampler/call_flow.h"
#include "sampler/extension/answers.h"

// Starts zeroed, but for the first six.
struct harvest {
    const GPtrArray *subscriptions;
    const struct profile_type *type;
    struct call_file *file;
    struct answers *answers;
    struct ruby_stack *stack; // to work in
    pid_t pid;

    const struct labels *process; // the owner keeps these up to date
    uint32_t frame_size;
    uint64_t *counted; // by node
    uint32_t node_count;
    struct call_flow *flow;
    uint64_t steps_read;
    uint64_t steps_seen;
    int64_t last_step_ns;
};

void harvest_clear(struct harvest *harvest);
// Hands out the calls since the last time, as of `time_ns`.
void harvest_counts(struct harvest *harvest, int64_t time_ns);
// Whether some calls are counted without their callers.
bool harvest_is_truncated(const struct harvest *harvest);

// The other two go only as far as the steps that were there at this call.
void harvest_look_for_steps(struct harvest *harvest);
// INT64_MAX if there is none.
int64_t harvest_next_step_ns(const struct harvest *harvest, int64_t now_ns);
// Hands out the next step, and those after it up to `until_ns`.
void harvest_steps(struct harvest *harvest, int64_t until_ns, int64_t now_ns);
