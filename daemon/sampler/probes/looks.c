#include "sampler/probes/looks.h"

#include <math.h>

#include <glib.h>

#include "base/clock.h"

// What putting probes in and taking them out costs the process.
#define ATTACH_NS (300 * NS_PER_US)
// Many short looks tell more than a few long ones, as long as attaching is the lesser cost.
#define LOOK_COST_NS (2.5 * NS_PER_MS)
#define MIN_CELL_NS  NS_PER_MS
#define MAX_CELL_NS  (100 * NS_PER_MS)
#define MAX_CELLS    1000000
#define MIN_WAIT_NS  (NS_PER_MS / 2)

static void plan_round(struct looks *looks, const struct budget *budget, int64_t begins_ns)
{
    if (!budget->is_low || looks->density <= budget->affordable) {
        looks->phase = LOOK_THROUGHOUT;
        return;
    }
    const double cell_ns = CLAMP(LOOK_COST_NS / looks->density, MIN_CELL_NS, MAX_CELL_NS);
    const double cells = (looks->density + ATTACH_NS / cell_ns) / budget->affordable;

    looks->phase = LOOK_BEFORE;
    looks->cell_ns = (int64_t)cell_ns;
    looks->cells = (int64_t)MIN(ceil(cells), MAX_CELLS);
    looks->chosen = g_random_int_range(0, (gint32)looks->cells);
    looks->due_ns = begins_ns + looks->chosen * looks->cell_ns;
}

// The kernel has stopped taking stacks on time, however late this comes.
static void end_if_over(struct looks *looks, const volatile struct probe_gate *gate, int64_t now_ns,
                        bool must_wait)
{
    looks->due_ns = (int64_t)(gate->ends_ns + gate->slowed_ns);
    if (now_ns < looks->due_ns || must_wait)
        return;
    looks->phase = LOOK_AFTER;
    looks->due_ns += (looks->cells - looks->chosen - 1) * looks->cell_ns;
}

void looks_advance(struct looks *looks, const struct budget *budget,
                   const volatile struct probe_gate *gate, int64_t now_ns, bool must_wait)
{
    if (looks->phase == LOOK_THROUGHOUT) {
        looks->density = budget->cost;
        plan_round(looks, budget, now_ns);
    }
    if (looks->phase == LOOK_DURING)
        end_if_over(looks, gate, now_ns, must_wait);
    if (looks->phase == LOOK_AFTER && now_ns >= looks->due_ns) {
        const double spent_ns = (double)(gate->spent_ns - looks->spent_before_ns);

        looks->density = (looks->density + 2 * spent_ns / (double)looks->cell_ns) / 3;
        plan_round(looks, budget, looks->due_ns);
    }
}

bool looks_want_probes(const struct looks *looks, int64_t now_ns)
{
    return looks->phase == LOOK_BEFORE ? now_ns >= looks->due_ns : looks->phase != LOOK_AFTER;
}

bool looks_keep_open(const struct looks *looks)
{
    return looks->phase == LOOK_DURING || (looks->phase == LOOK_THROUGHOUT && looks->scale == 0);
}

void looks_open(struct looks *looks, struct budget *budget, volatile struct probe_gate *gate,
                int64_t now_ns)
{
    looks->number++;
    if (looks->phase == LOOK_THROUGHOUT) {
        looks->scale = 0;
        gate->ends_ns = UINT64_MAX;
        return;
    }
    // The round has grown by as much as the look is late.
    const int64_t late_ns = looks->phase == LOOK_BEFORE ? now_ns - looks->due_ns : 0;

    looks->phase = LOOK_DURING;
    looks->scale = (double)looks->cells + (double)late_ns / (double)looks->cell_ns;
    looks->spent_before_ns = gate->spent_ns;
    looks->due_ns = now_ns + looks->cell_ns;
    gate->ends_ns = (uint64_t)looks->due_ns - gate->slowed_ns;
    budget_charge(budget, ATTACH_NS);
}

int64_t looks_due_ns(const struct looks *looks, int64_t now_ns)
{
    if (looks->phase == LOOK_THROUGHOUT || (looks->phase == LOOK_BEFORE && now_ns >= looks->due_ns))
        return INT64_MAX;
    return MAX(looks->due_ns, now_ns + MIN_WAIT_NS);
}
