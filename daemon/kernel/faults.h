// The BPF programs for page faults, loaded, and the perf events that run them in a process.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "kernel/kernel.h"
#include "kernel/thread_events.h"

struct faults;

// Slow, so not for the sampler's thread.
struct faults *faults_load(const struct kernel *kernel, GError **error);
void faults_unload(struct faults *faults);
int faults_ring_fd(const struct faults *faults);
uint64_t faults_lost(const struct faults *faults);

// Has the process's threads run the programs. It fails as thread_events_cover() does.
bool faults_cover(const struct faults *faults, struct thread_events *events, pid_t pid);
