// What a probe costs a process outside the BPF program, which that program cannot time.
//
// It differs tenfold between machines, and also by the instruction under the probe: the kernel
// emulates a few, and runs the rest with a second trap. So the daemon times both kinds on itself.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct trap_costs {
    uint32_t emulated_ns;
    uint32_t stepped_ns;
};

// Blocks for as long as attaching and detaching do. If it cannot attach, the costs are a guess.
struct trap_costs trap_costs_measure(int program_fd, bool as_multi_link);
// `code` is the first four bytes at the probe's place.
uint32_t trap_cost_at(const struct trap_costs *costs, uint32_t code);
