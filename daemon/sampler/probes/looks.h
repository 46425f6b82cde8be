// When probes are in, if their traps alone cost more than the budget allows.
//
// Probes that stayed in until the money ran out would see only the start of each burst, because
// the money comes back while the program rests. So the program's rhythm gets no say. Time is cut
// into rounds, and each round into equal cells. One cell is drawn by lot before the round begins,
// and the probes look at the process for just that cell, whatever it then costs. Each instant so
// has a known chance of being seen, and what is seen is scaled by its inverse. The cost of earlier
// looks decides only the size of later rounds.
//
// Traps slow the program, and a look would see less of it where they are many. So a look's clock
// leaves out what its probes have cost.
#pragma once

#include "sampler/probes/budget.h"

enum look_phase {
    LOOK_THROUGHOUT, // there are no rounds
    LOOK_BEFORE,
    LOOK_DURING,
    LOOK_AFTER,
};

// Starts zeroed.
struct looks {
    enum look_phase phase;
    // Of the latest opening of the gate, whose hits may still be on their way:
    double scale;    // 0 if it was to stay open
    uint32_t number; // counts the openings

    double density; // what a look costs, as a share of its length
    int64_t cell_ns;
    int64_t cells;
    int64_t chosen;
    int64_t due_ns; // the end of the phase
    uint64_t spent_before_ns;
};

// Moves on to the phase that is due. With `must_wait`, a look that is over is not left yet.
void looks_advance(struct looks *looks, const struct budget *budget,
                   const volatile struct probe_gate *gate, int64_t now_ns, bool must_wait);
bool looks_want_probes(const struct looks *looks, int64_t now_ns);
// Whether a gate that is open may stay so.
bool looks_keep_open(const struct looks *looks);
// The probes are in, and the gate is about to open.
void looks_open(struct looks *looks, struct budget *budget, volatile struct probe_gate *gate,
                int64_t now_ns);
// INT64_MAX if it waits for nothing but the probes.
int64_t looks_due_ns(const struct looks *looks, int64_t now_ns);
