// Keeps registrations true as processes fork, exec and exit, without waiting for the daemon:
// a child is sampled from its first instruction, and a new image is never read as the old.
#include "bpf/shared.h"
#include "bpf/walk/fork_site.h"

// With --pid or a command: those processes and their descendants, Ruby or not. The daemon sets
// its size.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, __u32);
} scope SEC(".maps");

// Without a value, clears what a race with an exit may have left under this pid.
static __always_inline void inherit(void *map, __u32 pid, const void *value)
{
    if (!value)
        bpf_map_delete_elem(map, &pid);
    else if (bpf_map_update_elem(map, &pid, value, BPF_ANY) != 0)
        __sync_fetch_and_add(&counters.registrations_lost, 1);
}

SEC("raw_tp/sched_process_fork")
int on_fork(const struct bpf_raw_tracepoint_args *event)
{
    const struct task_struct *forker = (const struct task_struct *)event->args[0];
    const struct task_struct *task = (const struct task_struct *)event->args[1];

    if (BPF_CORE_READ(task, pid) != BPF_CORE_READ(task, tgid))
        return 0;
    const __u32 child = visible_id(task);
    if (!child)
        return 0;

    const __u32 parent = current_pid();
    if (settings.scoped)
        inherit(&scope, child, bpf_map_lookup_elem(&scope, &parent));

    const struct registration *parents = bpf_map_lookup_elem(&registrations, &parent);
    struct registration registration;
    if (parents) {
        registration = *parents;
        registration.instance = bpf_ktime_get_ns();
        registration.empty_looks = 0;
        registration.fork_site = (struct fork_site){.parent = parent};
        fork_site_note(NULL, &parents->layout, BPF_CORE_READ(forker, ARCH_THREAD_POINTER),
                       &registration.fork_site);
    }
    inherit(&registrations, child, parents ? &registration : NULL);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(const void *event __attribute__((unused)))
{
    const __u32 pid = current_pid();

    bpf_map_delete_elem(&registrations, &pid);
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit_thread(const void *event __attribute__((unused)))
{
    const struct task_struct *task = current_task();

    if (BPF_CORE_READ(task, signal, live.counter) != 0)
        return 0;
    const __u32 pid = current_pid();
    bpf_map_delete_elem(&registrations, &pid);
    if (settings.scoped)
        bpf_map_delete_elem(&scope, &pid);
    return 0;
}
