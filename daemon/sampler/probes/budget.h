// Keeps what one kind of probe costs one process within a share of that process's CPU.
//
// It is an account: the process's CPU time pays in, and hits draw on it. While there are savings,
// every hit is walked. When they run low only some are, and when the bare traps overdraw the
// account, the probes come out until it has recovered.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/events.h"

struct budget_terms {
    double share;       // 0 for no limit
    int64_t savings_ns; // the most that can be saved, and the opening balance
    int64_t now_ns;
    int64_t cpu_ns; // the process's clock
};

struct budget {
    bool is_thinned;
    bool is_paused;
    int64_t balance_ns;
    int64_t resume_at_ns; // the balance that ends a pause
    int64_t now_ns;       // 0 before the first update
    int64_t cpu_ns;
    struct probe_gate seen;
};

// Settles the account, and sets the gate's interval and allowance.
void budget_update(struct budget *budget, const struct budget_terms *terms,
                   volatile struct probe_gate *gate);
