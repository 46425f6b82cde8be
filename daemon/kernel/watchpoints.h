// Runs a BPF program at the next few writes of one thread to one word, by a debug register.
//
// Each write costs a trap. The kernel itself ends the watch after the last, so that a daemon that
// is stopped meanwhile costs the thread no more.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/clock.h"

#define WATCHPOINT_MAX_NS NS_PER_SECOND

struct watchpoints;

struct watchpoints *watchpoints_new(int program_fd);
// Returns once every watch has ended. NULL-safe.
void watchpoints_free(struct watchpoints *watchpoints);

// Never waits. It watches `*hits_left` writes, which the program counts down, or as many as come
// within WATCHPOINT_MAX_NS. Nothing happens if the machine has no debug register to spare.
void watchpoints_start(struct watchpoints *watchpoints, pid_t tid, uint64_t address,
                       const volatile uint32_t *hits_left);
