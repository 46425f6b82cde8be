// Time in nanoseconds. Samples and deadlines use the kernel's own monotonic clock, as
// bpf_ktime_get_ns() does. In a time namespace that is not CLOCK_MONOTONIC, so such a time must
// never be handed to a library or a system call as it is.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include <glib.h>

#define NS_PER_US     INT64_C(1000)
#define NS_PER_MS     INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

// Finds the time namespace's offset. Call it before starting a thread.
void clock_init(void);
int64_t clock_now_ns(void);
// g_cond_wait_until() for a time of clock_now_ns().
bool clock_wait_until(GCond *condition, GMutex *lock, int64_t deadline_ns);

// On the wall clock.
static inline int64_t clock_epoch_ms(void)
{
    return clock_read_ns(CLOCK_REALTIME) / NS_PER_MS;
}
