#include "kernel/timer_periods.h"

#include <math.h>

#include "base/clock.h"

// The first timer's part of the rate.
#define LEAST_PART 0.55
#define MOST_PART  0.75
#define DRAWS      256
#define MAX_TURNS  16

// Rhythms that programs often have. A draw could come close to one of them by chance.
static const int64_t common_periods_ns[] = {
    NS_PER_MS,     10 * NS_PER_MS,     100 * NS_PER_MS,
    NS_PER_SECOND, 10 * NS_PER_SECOND, 60 * NS_PER_SECOND,
};

// Each turn of the slower of two rhythms ends some step further on in a turn of the faster. If a
// few steps come close to a whole turn, the same few points are met for a long time. Returns about
// how many samples that can misplace.
static double misplaced_between(int64_t a_ns, int64_t b_ns)
{
    const double step = (double)MAX(a_ns, b_ns) / (double)MIN(a_ns, b_ns);
    double closest = 1;

    // With fmin(), this loop crashes GCC 12 for arm64.
    for (int turns = 1; turns <= MAX_TURNS; turns++)
        closest = MIN(closest, turns * fabs(turns * step - round(turns * step)));
    return 1 / closest;
}

static double squared_error(const struct timer_periods *periods, int64_t period_ns)
{
    double sum = 0;

    for (size_t timer = 0; timer < TIMERS_PER_CPU; timer++) {
        sum += pow(misplaced_between(periods->ns[timer], period_ns), 2);
        for (size_t i = 0; i < G_N_ELEMENTS(common_periods_ns); i++)
            sum += pow(misplaced_between(periods->ns[timer], common_periods_ns[i]), 2);
    }
    return sum;
}

struct timer_periods timer_periods_draw(int64_t period_ns, GRand *random)
{
    struct timer_periods best = {0};
    double least_error = INFINITY;

    for (int i = 0; i < DRAWS; i++) {
        const double part = g_rand_double_range(random, LEAST_PART, MOST_PART);
        const struct timer_periods drawn = {
            {llround((double)period_ns / part), llround((double)period_ns / (1 - part))}};
        const double error = squared_error(&drawn, period_ns);

        if (error <= least_error) {
            best = drawn;
            least_error = error;
        }
    }
    return best;
}
