// How much memory a process has, in bytes. Each figure is -1 if it is not known.
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct resident_memory {
    int64_t bytes;
    int64_t anonymous_bytes; // those among them that no file backs
};

// From the kernel's counters, which takes microseconds and no lock of the process's.
struct resident_memory memory_use_resident(pid_t pid);
// What no other process maps. The kernel visits every page for it, and meanwhile the process cannot
// map or unmap memory. It can stall (process/stalls.h).
int64_t memory_use_private(pid_t pid);
