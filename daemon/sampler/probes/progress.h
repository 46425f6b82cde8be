// Follows one of a target's counters, which nothing obliges to behave.
#pragma once

#include <stdint.h>

#include "bpf/vm_counters.h"

// More than any VM counts between two looks, in objects or nanoseconds.
#define PROGRESS_MAX_STEP (UINT64_C(1) << 42)

// Returns how far `now` is beyond `*seen`, and catches up.
static inline int64_t progress_take(uint64_t *seen, uint64_t now)
{
    const uint64_t step = now - *seen;

    if (now <= *seen)
        return 0;
    *seen = now;
    return step < PROGRESS_MAX_STEP ? (int64_t)step : 0;
}

static inline uint64_t counted_objects(const struct raw_counters *counters)
{
    uint64_t sum = 0;

    for (int i = 0; i < COUNTER_POOLS; i++)
        sum += counters->allocations[i];
    return sum;
}

static inline uint64_t counted_collections(const struct raw_counters *counters)
{
    return counters->collections[0] + counters->collections[1];
}
