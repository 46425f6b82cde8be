// Wall time: what the scheduler does with each watched thread, and the stack of one that runs.
//
// A switch only updates a word that the daemon has mapped. The daemon reads the stack of a thread
// that is off its CPU by itself, and that word proves that the thread stayed off meanwhile.
#include "bpf/schedule.h"
#include "bpf/registers.h"
#include "bpf/unwind.h"

// The daemon sizes these two.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, __u32);
} native_by_tid SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __type(value, struct native_thread);
} natives SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct raw_sample);
} glimpse SEC(".maps");

// When the daemon means to look next.
__u64 next_tick_ns;

static __always_inline volatile struct native_thread *find_native(__u32 tid)
{
    const __u32 *index = tid ? bpf_map_lookup_elem(&native_by_tid, &tid) : NULL;

    return index ? bpf_map_lookup_elem(&natives, index) : NULL;
}

static __always_inline void note_change(volatile struct native_thread *native)
{
    const __u64 tick_ns = *(const volatile __u64 *)&next_tick_ns;

    if (native->tick_ns == tick_ns || bpf_ktime_get_ns() < tick_ns)
        return;
    native->state_at_tick = native->status.state;
    native->tick_ns = tick_ns;
}

static __always_inline void note_switch(volatile struct native_thread *native,
                                        enum native_state state, bool is_half_built)
{
    const union native_status status = {
        .switches = native->status.switches + 1,
        .cpu = bpf_get_smp_processor_id(),
        .state = state,
        .is_half_built = is_half_built,
    };

    note_change(native);
    native->status.word = status.word;
}

static __always_inline void note_interruption(struct unwinder *unwinder, __u64 ip)
{
    unwinder->interrupted.ip = 0;
    if (user_registers_read(ip, unwinder->registers)) {
        unwinder->interrupted.ip = ip;
        interrupted_save(&unwinder->interrupted, unwinder->registers);
    }
}

// A preempted thread may be at any instruction, and only now are its registers in reach.
static __always_inline void note_preemption(void *context, volatile struct native_thread *native)
{
    const __u32 cpu = bpf_get_smp_processor_id();
    const __u32 pid = current_pid();
    const struct registration *registration = bpf_map_lookup_elem(&registrations, &pid);
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    bool is_half_built = false;

    native->user_ip = user_ip_of(context);
    if (unwinder && registration && registration->layout.publishes_frames_early) {
        note_interruption(unwinder, native->user_ip);
        is_half_built = unwind_begin(cpu, pid) && unwinder->walk.next != unwinder->walk.leaf;
    }
    note_switch(native, NATIVE_RUNNABLE, is_half_built);
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *event)
{
    const struct task_struct *leaving = (const struct task_struct *)event->args[1];
    const __u32 next_tid = visible_id((const struct task_struct *)event->args[2]);
    volatile struct native_thread *native = find_native(visible_id(leaving));

    if (native && ((bool)event->args[0] || !task_state(leaving)))
        note_preemption(event, native);
    else if (native)
        note_switch(native, NATIVE_ASLEEP, false);
    native = find_native(next_tid);
    if (native)
        note_switch(native, NATIVE_ON_CPU, false);
    return 0;
}

SEC("raw_tp/sched_wakeup")
int on_wakeup(const struct bpf_raw_tracepoint_args *event)
{
    volatile struct native_thread *native =
        find_native(visible_id((const struct task_struct *)event->args[0]));

    if (native && native->status.state == NATIVE_ASLEEP) {
        note_change(native);
        native->user_ip = 0;
        native->status.state = NATIVE_RUNNABLE;
    }
    return 0;
}

// Never attached. The daemon has it run on a thread's CPU, in an interrupt, with the thread's id
// and its Ruby thread. Returns an enum glimpse_result.
SEC("raw_tp")
int on_glimpse(struct bpf_raw_tracepoint_args *request)
{
    const __u32 cpu = bpf_get_smp_processor_id();
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct raw_sample *result = bpf_map_lookup_elem(&glimpse, &(__u32){0});

    if (!unwinder || !result || visible_id(current_task()) != request->args[0])
        return GLIMPSE_OFF_CPU;
    const __u64 ip = user_ip_of(request);
    note_interruption(unwinder, ip);
    if (unwind_take(cpu, current_pid(), ip, WALK_MAX_STEPS) &&
        unwinder->thread.address != request->args[1])
        return GLIMPSE_OTHER_THREAD;

    __u64 size = RAW_SAMPLE_SIZE(unwinder->walk.sample.depth);
    WALK_OPAQUE(size);
    if (size <= sizeof(*result))
        bpf_probe_read_kernel(result, size, &unwinder->walk.sample);
    return GLIMPSE_TAKEN;
}
