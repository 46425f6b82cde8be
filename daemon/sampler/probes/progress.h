// Follows one of a target's counters, which nothing obliges to behave.
#pragma once

#include <stdint.h>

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
