// The sum of any number of parts, in bounded memory.
//
// Labels that say where the work ran go first, since each multiplies the rows. If the stacks alone
// are too many, all parts are weighed, and then added up again without the rarest leaves.
#pragma once

#include "store/tally.h"

typedef struct sum {
    struct tally *tally;
    struct tally_rules rules; // as they were in the end; it owns their weights
    struct memory_claim claim;
} sum_t;

// The limits of a profile, with that share of its nodes; less under a --max-memory below the
// default.
struct tally_limits sum_limits(double node_share);

// With a `least_weight` in the rules, it cuts at least that much. Failures are as tally_add()'s.
bool sum_make(struct sum *sum, const GPtrArray *parts, const struct tally_rules *rules,
              GError **error);
void sum_clear(struct sum *sum);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sum_t, sum_clear)
