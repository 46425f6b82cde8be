// Takes probes out when the daemon cannot.
//
// A probe costs its process a trap at every hit, whatever the BPF program does, and only closing
// its descriptor ends that. A daemon that is stopped, by Ctrl-Z or a debugger or SIGSTOP, closes
// nothing, and none of its threads runs. So the watchdog is a process of its own, in a session of
// its own, that shares the daemon's memory and table of descriptors. When the kernel marks a gate
// as lapsed, it puts a harmless descriptor in the place of each of that gate's probes. It dies with
// the daemon.
#pragma once

#include <stdint.h>

struct watchdog;
struct guard;

// NULL, with errno set, on failure.
struct watchdog *watchdog_start(void);
// Every guard must have been released. NULL-safe.
void watchdog_stop(struct watchdog *watchdog);

// The flag and the descriptors must last until the guard is released. NULL if there is no watchdog,
// or no room. Safe on any thread, like the next.
struct guard *watchdog_guard(struct watchdog *watchdog, const volatile uint32_t *is_lapsed,
                             const int *fds, uint32_t count);
// After this the descriptors may be closed. Takes a NULL guard.
void watchdog_release(struct watchdog *watchdog, struct guard *guard);
