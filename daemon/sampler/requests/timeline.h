// One request's wall time from its start, as it comes in.
//
// A wait comes with its stack. Time on a CPU gets that of the timers' sample which is nearest in
// the request's own CPU time. Those samples stay raw until the request proves slow.
#pragma once

#include "profile/profile.h"
#include "sampler/requests/gvl_holders.h"
#include "sampler/requests/slices.h"
#include "sampler/target.h"

// What naming a sample takes.
struct stack_namer {
    struct target *target; // NULL once the process is gone
    struct ruby_stack *room;
    struct stack_pool *pool;
};

// A new reference, or NULL. It reads the target.
struct pooled_stack *stack_namer_name(const struct stack_namer *namer,
                                      const struct raw_sample *raw);

struct timeline;

// It starts on a CPU. `period_ns` is that of the timers.
struct timeline *timeline_new(int64_t start_ns, int64_t period_ns);
void timeline_free(struct timeline *timeline);
int64_t timeline_start_ns(const struct timeline *timeline);
int64_t timeline_length_ns(const struct timeline *timeline);
// What it does since its last change. The length means nothing.
const struct slice *timeline_present(const struct timeline *timeline);

// Charges the time up to then to what it does now, and returns how much that was.
int64_t timeline_advance(struct timeline *timeline, int64_t to_ns,
                         const struct gvl_holders *holders);
void timeline_change(struct timeline *timeline, const struct slice *present);
// Takes a copy of a timer's sample, from g_malloc().
void timeline_add_tick(struct timeline *timeline, struct raw_sample *raw);

// Whether it holds so much that is unsettled that it should not wait to prove slow.
bool timeline_is_full(const struct timeline *timeline);
// Gives stacks to the time so far. It reads the target, and can be repeated if it was cut short.
void timeline_settle(struct timeline *timeline, const struct stack_namer *namer);
// Of what is settled. `epoch_ns` is its start on the wall clock.
struct profile *timeline_profile(const struct timeline *timeline, const struct sample *owner,
                                 int64_t epoch_ns);
