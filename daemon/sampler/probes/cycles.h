// Keeps a loop that allocates in a fixed order from keeping step with the pages.
//
// Allocations are sampled where a pool takes a page. If four lines allocate in turn and a page has
// an even number of slots, two of those lines are never sampled, and no choice among the samples
// mends that. So now and then a short run of one pool's allocations is watched, one by one
// (kernel/watchpoints.h). Where the runs show that some stacks always come in fixed proportions,
// the samples of any of them are shared out among all of them in those proportions.
//
// The runs decide nothing else: when they are taken is not a fair draw. And since programs change
// their ways, a sample goes only by the runs that are nearest to it in time.
#pragma once

#include "sampler/held.h"

#define CYCLES_RUN_LENGTH 264
#define CYCLES_MAX_RUNS   64

struct watched_run {
    int64_t time_ns;
    uint32_t length;
    uint32_t keys[];
};

// Starts zeroed.
struct cycles {
    struct watched_run *runs[CYCLES_MAX_RUNS]; // the latest, in a ring
    uint32_t run_count;
    GQueue found; // the latest first
};

struct run_verdict {
    uint32_t period; // of the longest cycle that it bears out; 0 if there is none
    bool is_loop;    // it has few stacks, so a longer run might show a cycle
};

// Tells allocations apart by stack, class and pool.
uint32_t cycles_key(const struct held *held, uint32_t pool);
// `stacks` has at most CYCLES_RUN_LENGTH of `struct held`, in the order of their allocation.
struct run_verdict cycles_add_run(struct cycles *cycles, const GPtrArray *stacks, uint32_t pool,
                                  int64_t time_ns);
// Takes `held`, and returns it or the allocation that its weight should go to instead.
struct held *cycles_share_out(struct cycles *cycles, struct held *held, uint32_t pool,
                              int64_t time_ns, double weight);
void cycles_clear(struct cycles *cycles);
