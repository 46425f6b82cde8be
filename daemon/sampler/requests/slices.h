// A request's time as a list of stretches, in order, whose length stays within a bound.
#pragma once

#include "profile/thread_state.h"
#include "sampler/stack_pool.h"

#define MAX_SLICES 2048
// In place of an enum thread_state, while a fiber that the request has resumed runs or waits.
#define STATE_NOT_KNOWN (-1)

struct slice {
    int64_t length_ns;
    struct pooled_stack *stack; // may be NULL
    char *other;                // the peer or the GVL's holder: an interned GRefString, or NULL
    int32_t state;
};

// With references of its own.
struct slice slice_copy(const struct slice *slice);
void slice_clear(struct slice *slice);

GArray *slices_new(void);
// Adds a copy, or lengthens the last if it is alike.
void slices_append(GArray *slices, const struct slice *slice);
// Once there are more than MAX_SLICES, merges neighbours. It gives up first their order, then
// stacks, and only then states. The sum stays exact, and the shares stay so on average.
void slices_bound(GArray *slices);
