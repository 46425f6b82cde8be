// The spread of any number of durations, in fixed memory.
#pragma once

#include <stdint.h>

// Each power of two is cut in this many buckets, so a percentile is right to within 0.4%.
#define DISTRIBUTION_STEP_BITS 7

// All zero is empty.
struct distribution {
    uint64_t count;
    int64_t sum;
    int64_t min;
    int64_t max;
    double mean;
    double squared_deviations;
    uint64_t buckets[64 << DISTRIBUTION_STEP_BITS];
};

// `value` is not negative.
void distribution_add(struct distribution *distribution, int64_t value);
// The standard deviation. This and the next need at least one value.
int64_t distribution_deviation(const struct distribution *distribution);
// The least value that `percent` of them do not exceed.
int64_t distribution_percentile(const struct distribution *distribution, unsigned percent);
