#include "sampler/probes/budget.h"

#include <glib.h>

// A process that is nearly idle earns as if it used this much of a core, so that a few events a
// second are always exact.
#define LEAST_LOAD 0.1
// The rest is for what the kernel program cannot see: attaching, and the target's colder caches.
#define SPENDABLE    0.75
#define MAX_INTERVAL 65536

// With no room for walks at all, they get half as much as the traps, so that a burst is of use.
static uint32_t choose_interval(const struct probe_gate *used, double walk_ns, double income_ns)
{
    const double traps_ns = (double)used->spent_ns - (double)used->walk_ns;
    const double room_ns = MAX(0.8 * income_ns - traps_ns, traps_ns / 2) + 1;

    return (uint32_t)MIN(1 + (double)used->hits * walk_ns / room_ns, MAX_INTERVAL);
}

static void decide(struct budget *budget, int64_t savings_ns)
{
    if (budget->balance_ns < savings_ns / 4)
        budget->is_thinned = true;
    else if (budget->balance_ns > savings_ns * 9 / 10)
        budget->is_thinned = false;

    if (budget->is_paused) {
        budget->is_paused = budget->balance_ns < budget->resume_at_ns;
    } else if (budget->balance_ns < 0) {
        budget->is_paused = true;
        // Random, so that bursts do not keep step with the workload.
        budget->resume_at_ns = (int64_t)((double)savings_ns * g_random_double_range(0.25, 0.5));
    }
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
                                  .now_ns = terms->now_ns,
                                  .cpu_ns = terms->cpu_ns,
                                  .seen = total};

    const struct probe_gate used = {.spent_ns = total.spent_ns - budget->seen.spent_ns,
                                    .walk_ns = total.walk_ns - budget->seen.walk_ns,
                                    .hits = total.hits - budget->seen.hits};
    const double income_ns = SPENDABLE * terms->share *
                             MAX((double)(terms->cpu_ns - budget->cpu_ns - (int64_t)used.spent_ns),
                                 LEAST_LOAD * (double)(terms->now_ns - budget->now_ns));

    budget->balance_ns =
        MIN(budget->balance_ns + (int64_t)income_ns - (int64_t)used.spent_ns, terms->savings_ns);
    budget->now_ns = terms->now_ns;
    budget->cpu_ns = terms->cpu_ns;
    budget->seen = total;
    decide(budget, terms->savings_ns);

    if (!budget->is_thinned)
        gate->interval = 1;
    else if (used.hits && total.walks)
        gate->interval =
            choose_interval(&used, (double)total.walk_ns / (double)total.walks, income_ns);

    const int64_t reserve_ns = budget->is_thinned ? 0 : terms->savings_ns / 4;
    gate->allowed_ns = total.spent_ns + (uint64_t)MAX(budget->balance_ns - reserve_ns, 0);
}
