// The periods of each CPU's two timers.
//
// One timer at the rate that was asked for would find a program with the same rhythm at the same
// point every time. A perf timer cannot vary its period without a wake-up of the daemon, and a
// faster one that skips firings would wake idle CPUs more often. So the rate is split at random
// between two timers. Each is steady, so every instant is as likely as another to be sampled, and a
// stretch on a CPU gets its due to within one sample for each. Together they fire exactly as often
// as one would, and every sample weighs the same.
#pragma once

#include <stdint.h>

#include <glib.h>

#include "bpf/records.h"

struct timer_periods {
    int64_t ns[TIMERS_PER_CPU]; // the first is under twice the mean period, and the second over it
};

// The timers fire once in `period_ns` between them.
struct timer_periods timer_periods_draw(int64_t period_ns, GRand *random);
