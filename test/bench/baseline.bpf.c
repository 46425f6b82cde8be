// The usual way to walk a Ruby stack in the kernel, as a baseline for `make bench`: up to six reads
// a frame, for what a daemon would need to name it. It takes the place of bpf/timer.bpf.c. Its
// frames are sent as gaps, so a profile shows only their number.
#include "bpf/throttle.h" // for its map, which the daemon sizes
#include "bpf/unwind.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Returns whether there are more frames.
__noinline int baseline_step(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    __u64 control[FRAME_ENVIRONMENT + 1];
    struct ruby_environment environment;
    struct ruby_object entry;
    __u64 word = 0;

    if (!unwinder || unwinder->walk.next >= unwinder->walk.root ||
        !memory_read(NULL, unwinder->walk.next, control, sizeof(control)))
        return false;
    struct walk *walk = &unwinder->walk;
    walk->next += walk->layout.frame_size;
    if (!walk_environment(NULL, walk, control[FRAME_ENVIRONMENT], &environment) ||
        !walk_is_shown(environment.flags & RUBY_FRAME_MASK, control[FRAME_PC]))
        return true;

    struct raw_frame *frame = walk_push(walk, RAW_FRAME_GAP);
    walk_find_holder(NULL, walk, &environment, frame);
    if (walk_object(NULL, &walk->layout, frame->entry, &entry))
        memory_read(NULL, entry.words[ENTRY_DEFINITION], &frame->identity, sizeof(word));
    if (control[FRAME_ISEQ] &&
        memory_read(NULL, control[FRAME_ISEQ] + ISEQ_BODY * sizeof(word), &word, sizeof(word)))
        frame->iseq = word;
    frame->pc = (__u32)control[FRAME_PC];
    return true;
}

SEC("perf_event")
int on_timer(const void *registers __attribute__((unused)))
{
    const __u32 cpu = bpf_get_smp_processor_id();
    const __u32 pid = current_pid();

    if (!bpf_map_lookup_elem(&registrations, &pid))
        return 0;
    if (unwind_take(cpu, pid, 0, 0)) {
        for (__u32 i = 0; i < RAW_MAX_FRAMES && baseline_step(cpu); i++)
            continue;
    }
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    if (unwinder)
        unwinder->walk.sample.periods = 1;
    unwind_send(cpu);
    return 0;
}
