// How many periods a sample stands for.
//
// perf stops a timer that has used up its share of kernel.perf_event_max_sample_rate, until the
// scheduler's next tick. How long the CPU was busy meanwhile, and with whom, it does not say. So
// while that goes on, a sample stands for the CPU time that its thread has had since its last one.
#pragma once

#include "bpf/shared.h"

#define PERF_THROTTLED (~0ULL) // as an event's count of interrupts
// An episode of throttling is over once no timer has been stopped for this long.
#define EPISODE_END_NS 10000000000LL

struct timer_state {
    __s64 fired_ns; // last, on a CPU that was not idle
    __s64 spare_ns; // left over from rounding to whole firings
    bool is_stopped;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, TIMERS_PER_CPU);
    __type(key, __u32);
    __type(value, struct timer_state);
} timer_states SEC(".maps");

struct thread_key {
    __u64 tid;
    __u64 born_ns;
    __s64 episode_ns;
};

// How far on its CPU clock each thread's samples have reached. The daemon sets the size.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct thread_key);
    __type(value, __s64);
} sampled_until SEC(".maps");

static __s64 episode_began_ns;
static __s64 episode_ends_ns;

// Call it whenever a timer fires, whoever runs. Returns the firings that were due since its last,
// as far as the CPU can have been busy at them, or 0 outside an episode.
static __always_inline __u64 throttle_note_firing(const void *context)
{
    const struct bpf_perf_event_data_kern *data = context;
    const __s64 period_ns = BPF_CORE_READ(data, event, hw.sample_period);
    const __u32 index = period_ns > 2LL * settings.period_ns; // see kernel/timer_periods.h
    struct timer_state *timer = bpf_map_lookup_elem(&timer_states, &index);
    const __s64 now_ns = bpf_ktime_get_ns();
    __u64 periods = 1;

    if (!timer)
        return 0;
    if (timer->is_stopped) {
        const __s64 gap_ns = now_ns - timer->fired_ns;
        const __s64 missed_ns = gap_ns < period_ns ? 0 : gap_ns - period_ns;
        const __u64 owed_ns =
            timer->spare_ns + (missed_ns < settings.tick_ns ? missed_ns : settings.tick_ns);

        periods += owed_ns / (__u64)period_ns;
        timer->spare_ns = owed_ns % (__u64)period_ns;
    }
    timer->fired_ns = now_ns;
    timer->is_stopped = BPF_CORE_READ(data, event, hw.interrupts) == PERF_THROTTLED;
    if (timer->is_stopped) {
        if (now_ns >= episode_ends_ns)
            episode_began_ns = now_ns;
        episode_ends_ns = now_ns + EPISODE_END_NS;
    }
    return now_ns < episode_ends_ns ? periods : 0;
}

// For the current thread, in an episode. Its first sample can only go by `timers_periods`. Returns
// 0 if its earlier samples already cover all its time.
static __always_inline __u64 throttle_weigh(__u64 timers_periods)
{
    const struct task_struct *task = current_task();
    const struct thread_key key = {BPF_CORE_READ(task, pid), BPF_CORE_READ(task, start_time),
                                   episode_began_ns};
    const __s64 cpu_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    __s64 *until_ns = bpf_map_lookup_elem(&sampled_until, &key);

    if (!until_ns) {
        bpf_map_update_elem(&sampled_until, &key, &cpu_ns, BPF_ANY);
        return timers_periods;
    }
    const __s64 owed_ns = cpu_ns - *until_ns + settings.period_ns / 2;
    // The thread's clock is only brought up to date at ticks, so samples may run ahead of it.
    __u64 periods = owed_ns + settings.tick_ns >= settings.period_ns;

    if (owed_ns >= settings.period_ns)
        periods = (__u64)owed_ns / settings.period_ns;
    if (periods > RAW_MAX_PERIODS)
        periods = RAW_MAX_PERIODS;
    *until_ns += periods * settings.period_ns;
    return periods;
}
