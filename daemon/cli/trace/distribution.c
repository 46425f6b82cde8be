#include "cli/trace/distribution.h"

#include <math.h>

#include <glib.h>

#define STEPS (1U << DISTRIBUTION_STEP_BITS)

// As a float is laid out: the shift, then the leading bits.
static size_t bucket_of(uint64_t value)
{
    const unsigned shift = value < STEPS ? 0 : g_bit_storage(value) - DISTRIBUTION_STEP_BITS - 1;

    return shift * STEPS + (value >> shift);
}

static int64_t middle_of(size_t bucket)
{
    const size_t shift = bucket < STEPS ? 0 : bucket / STEPS - 1;

    return (int64_t)(((bucket - shift * STEPS) << shift) + (UINT64_C(1) << shift) / 2);
}

void distribution_add(struct distribution *distribution, int64_t value)
{
    const double from_old_mean = (double)value - distribution->mean;

    distribution->min = distribution->count == 0 ? value : MIN(distribution->min, value);
    distribution->max = MAX(distribution->max, value);
    distribution->count++;
    distribution->sum += value;
    distribution->buckets[bucket_of((uint64_t)value)]++;
    // Welford's method: a plain sum of squares would lose small deviations.
    distribution->mean += from_old_mean / (double)distribution->count;
    distribution->squared_deviations += from_old_mean * ((double)value - distribution->mean);
}

int64_t distribution_deviation(const struct distribution *distribution)
{
    return llround(sqrt(distribution->squared_deviations / (double)distribution->count));
}

int64_t distribution_percentile(const struct distribution *distribution, unsigned percent)
{
    const uint64_t rank = (distribution->count * percent + 99) / 100;
    size_t bucket = 0;

    if (rank >= distribution->count)
        return distribution->max;
    for (uint64_t seen = distribution->buckets[0]; seen < rank;
         seen += distribution->buckets[bucket])
        bucket++;
    return CLAMP(middle_of(bucket), distribution->min, distribution->max);
}
