// The probes' BPF program, loaded, and the memory that it shares with the daemon.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "kernel/kernel.h"
#include "kernel/trap_cost.h"

struct probes;

// Slow, so not for the sampler's thread. With `for_bursts`, the ring has room for bursts of calls.
struct probes *probes_load(const struct kernel *kernel, bool for_bursts, GError **error);
void probes_unload(struct probes *probes);

int probes_program_fd(const struct probes *probes);
int probes_watch_program_fd(const struct probes *probes);
// Whether the program was loaded for multi-links; see kernel/uprobes.h.
bool probes_use_multi_links(const struct probes *probes);
const struct trap_costs *probes_trap_costs(const struct probes *probes);
int probes_ring_fd(const struct probes *probes);
uint64_t probes_lost(const struct probes *probes);
// PROBE_TALLIES of them.
const volatile struct probe_tally *probes_tallies(const struct probes *probes);

// A slot of zeroes, or NULL if all are taken.
volatile struct probe_slot *probes_add_process(struct probes *probes, pid_t pid);
void probes_remove_process(struct probes *probes, pid_t pid, volatile struct probe_slot *slot);
