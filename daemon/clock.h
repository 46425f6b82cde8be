// Time in nanoseconds. Samples and deadlines use the monotonic clock, as bpf_ktime_get_ns() does.
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS     INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

// On the wall clock.
static inline int64_t clock_epoch_ms(void)
{
    return clock_read_ns(CLOCK_REALTIME) / NS_PER_MS;
}
