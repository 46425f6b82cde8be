// How much longer a process's work takes because it has to wait for a CPU.
//
// A look begins as the daemon runs, and on a crowded CPU the process then has to queue anew. So
// looks see less of it than their length says, whatever it does (probes/estimator.h).
#pragma once

#include <stdint.h>
#include <sys/types.h>

// Starts zeroed.
struct crowding {
    double waits_per_run; // time in a run queue over time on a CPU, between the last two readings
    int64_t due_ns;

    // At the last reading:
    int64_t ran_ns;
    int64_t waited_ns;
    uint32_t threads;
};

// Takes a reading if one is due. A process that has gone keeps its last figure.
void crowding_update(struct crowding *crowding, pid_t pid, int64_t now_ns);
