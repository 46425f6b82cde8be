// The BPF programs for page faults, loaded, and the perf events that run them in a process.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "kernel/kernel.h"

struct faults;

// Slow, so not for the sampler's thread.
struct faults *faults_load(const struct kernel *kernel, GError **error);
void faults_unload(struct faults *faults);
int faults_ring_fd(const struct faults *faults);
uint64_t faults_lost(const struct faults *faults);

// Events belong to threads, so other processes run no program. They are inherited by the threads
// and forks that a covered thread makes, and last for as long as a reference does.
struct fault_events;

struct fault_events *fault_events_new(void);
// Covers the process's threads. On failure it sets errno; a call that was cut short can be
// repeated.
bool fault_events_cover(struct fault_events *events, const struct faults *faults, pid_t pid);
struct fault_events *fault_events_ref(struct fault_events *events);
void fault_events_unref(struct fault_events *events);
