// CPU samples: runs on every tick of each CPU's timers.
#include "bpf/arch.h"
#include "bpf/native.h"
#include "bpf/throttle.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// The context is the interrupted registers.
SEC("perf_event")
int on_timer(const __u64 *registers)
{
    const __u64 throttled_periods = throttle_note_firing(registers);
    const __u32 pid = current_pid();
    struct registration *registration = bpf_map_lookup_elem(&registrations, &pid);

    if (!registration)
        return 0;

    const __u32 cpu = bpf_get_smp_processor_id();
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    const __u64 periods = throttled_periods ? throttle_weigh(throttled_periods) : 1;
    if (!unwinder || !periods)
        return 0;

    __u64 ip = registers[ARCH_IP_WORD];
    const bool in_kernel = (__s64)ip < 0;
    unwinder->interrupted.ip = 0;
    if (in_kernel) {
        ip = user_ip_of((void *)registers);
    } else {
        unwinder->interrupted.ip = ip;
        interrupted_save(&unwinder->interrupted, registers);
    }
    unwinder->needs_callers = registration->wants_native;
    unwind_take(cpu, pid, ip, WALK_MAX_STEPS);
    if (unwinder->walk.sample.entry_point_count)
        registration->empty_looks = 0; // see requests.bpf.c
    unwinder->walk.sample.is_in_kernel = in_kernel;
    unwinder->walk.sample.periods = periods;
    if (unwinder->needs_callers)
        native_take(registers, unwinder);
    unwind_send(cpu);
    return 0;
}
