// Says what attaching finds in a process, and how.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "doctor/findings.h"

// Attaches as the sampler does, but needs no BPF. Returns whether the process can be profiled.
bool interpreter_describe(pid_t pid, GPtrArray *findings);
