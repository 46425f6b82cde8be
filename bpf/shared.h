// What all BPF programs share. The linker merges the weak definitions.
#pragma once

#include "bpf/kernel.h"
#include "bpf/records.h"

#define MAX_PID_NAMESPACE_DEPTH 33

const volatile struct settings settings __weak;
struct counters counters __weak;

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 8192);
    __type(key, __u32);
    __type(value, struct registration);
} registrations __weak SEC(".maps");

// A thread's id as the daemon sees it, or 0 if it does not.
static __always_inline __u32 visible_id(const struct task_struct *task)
{
    if (!settings.pid_namespace)
        return BPF_CORE_READ(task, pid);

    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const __u32 level = BPF_CORE_READ(pid, level);
    const struct upid *number = __builtin_preserve_access_index(&pid->numbers[0]);

    for (__u32 i = 0; i < MAX_PID_NAMESPACE_DEPTH && i <= level; i++, number++) {
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

static __always_inline __u32 current_pid(void)
{
    if (!settings.pid_namespace)
        return bpf_get_current_pid_tgid() >> 32;

    const struct task_struct *task = current_task();
    return visible_id(BPF_CORE_READ(task, group_leader));
}
