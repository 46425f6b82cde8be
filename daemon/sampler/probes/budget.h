// Keeps what one kind of probe costs one process within a share of that process's CPU.
//
// It is an account: the process's CPU time pays in, and hits draw on it. A hit costs a trap, and a
// walk if its stack is taken. The account sets the chance of a walk, and says how much the traps
// may cost, which probes/looks.h holds them to. Each decision rests on the past alone, so it
// changes how many samples there are and never whose.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/events.h"

struct budget_terms {
    double share;       // 0 for no limit
    int64_t savings_ns; // the most that can be saved, and the opening balance
    bool is_sampled;    // it can never be exact, so savings are not spent on trying
    int64_t now_ns;
    int64_t cpu_ns; // the process's clock
};

// Sums in which the past fades.
struct usage {
    double wall_ns;
    double own_ns; // the process's CPU time, without the probes'
    double income_ns;
    double spent_ns;
    double walk_ns;
    double volume;
};

struct budget {
    bool is_thinned;
    bool is_low; // the probes may stay in only if they can be afforded
    // As shares of the time that passes:
    double cost;       // of late
    double affordable; // from now on

    int64_t balance_ns;
    int64_t now_ns; // 0 before the first update
    int64_t cpu_ns;
    struct probe_gate seen;
    struct usage brief;
    struct usage lasting;
};

// Settles the account, and sets the gate's interval and allowance.
void budget_update(struct budget *budget, const struct budget_terms *terms,
                   volatile struct probe_gate *gate);
// For what the gate cannot see.
void budget_charge(struct budget *budget, int64_t cost_ns);
