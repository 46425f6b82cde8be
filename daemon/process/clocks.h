// A process's times, on the clock of base/clock.h.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_clocks {
    int64_t offset_ns;  // by which its CLOCK_MONOTONIC is ahead, in a time namespace
    int64_t started_ns; // when it was forked, rounded down to a hundredth of a second
};

bool process_clocks_read(pid_t pid, struct process_clocks *clocks);
