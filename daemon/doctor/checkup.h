// Tries what sampling needs, by the same code that starts it.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "doctor/findings.h"

// Returns whether this host can sample.
bool checkup_host(GPtrArray *findings);
// With `can_sample`, it also samples the process for a moment.
void checkup_process(pid_t pid, bool can_sample, GPtrArray *findings);
