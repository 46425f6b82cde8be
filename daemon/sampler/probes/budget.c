#include "sampler/probes/budget.h"

#include <math.h>

#include <glib.h>

#include "base/clock.h"

// A process that is nearly idle earns as if it used this much of a core, so that a few events a
// second are always exact.
#define LEAST_LOAD 0.1
// The rest is for what the kernel program cannot see, such as the target's colder caches.
#define SPENDABLE 0.75
// Of the income. The daemon's own work goes with the walks, and is held down by this too.
#define WALKS_SHARE  0.35
#define MAX_INTERVAL (1U << 24)

#define BRIEF_NS   (100.0 * NS_PER_MS)
#define LASTING_NS (2.0 * NS_PER_SECOND)
// How soon a low balance is spent or a debt repaid, and how soon spare savings are spent on walks.
#define REPAYMENT_NS (250.0 * NS_PER_MS)
#define SPENDING_NS  (10.0 * NS_PER_SECOND)

// Spare savings buy walks up to this rate, which half a minute of shares needs.
#define ENOUGH_WALKS_PER_NS (60.0 / NS_PER_SECOND)
// The income of a rest may not all go on the next burst: walks slow that by at most so much.
#define MAX_SLOWING      0.1
#define FIRST_WALK_NS    8000
#define FIRST_INTERVAL   1000
#define MIN_ALLOWANCE_NS (5 * NS_PER_MS)

static void add_usage(struct usage *sum, const struct usage *more, double memory_ns)
{
    const double kept = exp(-more->wall_ns / memory_ns);

    sum->wall_ns = sum->wall_ns * kept + more->wall_ns;
    sum->own_ns = sum->own_ns * kept + more->own_ns;
    sum->income_ns = sum->income_ns * kept + more->income_ns;
    sum->spent_ns = sum->spent_ns * kept + more->spent_ns;
    sum->walk_ns = sum->walk_ns * kept + more->walk_ns;
    sum->volume = sum->volume * kept + more->volume;
}

static void settle(struct budget *budget, const struct budget_terms *terms,
                   const struct probe_gate *total)
{
    struct usage used = {.wall_ns = (double)(terms->now_ns - budget->now_ns),
                         .spent_ns = (double)(total->spent_ns - budget->seen.spent_ns),
                         .walk_ns = (double)(total->walk_ns - budget->seen.walk_ns),
                         .volume = (double)(total->volume - budget->seen.volume)};

    used.own_ns = MAX((double)(terms->cpu_ns - budget->cpu_ns) - used.spent_ns, 0);
    used.income_ns = SPENDABLE * terms->share * MAX(used.own_ns, LEAST_LOAD * used.wall_ns);
    budget->balance_ns =
        MIN(budget->balance_ns + (int64_t)(used.income_ns - used.spent_ns), terms->savings_ns);
    budget->now_ns = terms->now_ns;
    budget->cpu_ns = terms->cpu_ns;
    budget->seen = *total;
    add_usage(&budget->brief, &used, BRIEF_NS);
    add_usage(&budget->lasting, &used, LASTING_NS);
}

static double interval_to_sample(const struct budget *budget, int64_t savings_ns, double walk_ns)
{
    const struct usage *used = &budget->lasting;
    const double spare_ns = MAX((double)budget->balance_ns - (double)savings_ns / 3, 0);
    const double earned_ns = WALKS_SHARE * used->income_ns;
    const double room_ns = MAX(earned_ns, MIN(earned_ns + spare_ns * used->wall_ns / SPENDING_NS,
                                              walk_ns * ENOUGH_WALKS_PER_NS * used->wall_ns));

    if (used->volume < FIRST_INTERVAL)
        return FIRST_INTERVAL;
    return walk_ns * used->volume / (MIN(room_ns, MAX_SLOWING * used->own_ns) + 1);
}

// With no room for walks at all, they get half as much as the traps.
static double interval_to_thin(const struct budget *budget, double walk_ns)
{
    const struct usage *used = &budget->brief;
    const double traps_ns = used->spent_ns - used->walk_ns;

    return walk_ns * used->volume / (MAX(0.9 * used->income_ns - traps_ns, traps_ns / 2) + 1);
}

static double choose_interval(const struct budget *budget, const struct budget_terms *terms)
{
    const struct probe_gate *total = &budget->seen;
    const double walk_ns = (double)(total->walk_ns + FIRST_WALK_NS) / (double)(total->walks + 1);

    if (terms->is_sampled)
        return interval_to_sample(budget, terms->savings_ns, walk_ns);
    return budget->is_thinned ? interval_to_thin(budget, walk_ns) : 1;
}

void budget_update(struct budget *budget, const struct budget_terms *terms,
                   volatile struct probe_gate *gate)
{
    if (terms->share <= 0) {
        gate->interval = 1;
        gate->allowed_ns = UINT64_MAX;
        return;
    }
    const struct probe_gate total = *gate;
    if (!budget->now_ns)
        *budget = (struct budget){.balance_ns = terms->savings_ns,
                                  .now_ns = terms->now_ns - 1,
                                  .cpu_ns = terms->cpu_ns,
                                  .seen = total};
    settle(budget, terms, &total);

    const double income = budget->lasting.income_ns / budget->lasting.wall_ns;
    budget->is_thinned = budget->balance_ns < terms->savings_ns / 2 + MIN_ALLOWANCE_NS;
    budget->is_low = budget->balance_ns < terms->savings_ns / 4;
    budget->cost = budget->brief.spent_ns / budget->brief.wall_ns;
    budget->affordable = MAX(income + (double)budget->balance_ns / REPAYMENT_NS, income / 2);
    gate->interval = (uint32_t)CLAMP(ceil(choose_interval(budget, terms)), 1, MAX_INTERVAL);

    const int64_t reserve_ns = terms->savings_ns / (budget->is_thinned ? 4 : 2);
    gate->allowed_ns =
        total.spent_ns + (uint64_t)MAX(budget->balance_ns - reserve_ns, MIN_ALLOWANCE_NS);
}

void budget_charge(struct budget *budget, int64_t cost_ns)
{
    budget->balance_ns -= cost_ns;
}
