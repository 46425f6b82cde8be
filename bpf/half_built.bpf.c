// Looks through the interrupted code for the stores of half_built.h. The verifier checks a global
// function only once, so there is a call for each instruction.
#include "bpf/unwind.h"

static __always_inline __u64 frame_pointer_of(const struct unwinder *unwinder)
{
    return unwinder->thread.context_address + CONTEXT_FRAME * sizeof(__u64);
}

#if ARCH_IS_X86
// Returns an enum frame_access.
__noinline int unwind_access_at(__u32 cpu, __u64 at)
{
    const struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || at >= CODE_BEHIND + CODE_AHEAD)
        return ACCESS_NONE;
    return access_at(&unwinder->interrupted, at, unwinder->walk.leaf, frame_pointer_of(unwinder));
}

__noinline int unwind_leaf_is_half_built(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || !unwinder->interrupted.ip ||
        !memory_read(NULL, unwinder->interrupted.ip - CODE_BEHIND, unwinder->interrupted.code,
                     sizeof(unwinder->interrupted.code)))
        return false;
    if (unwind_access_at(cpu, 0) == ACCESS_SUBTRACTS_FROM_POINTER)
        return true;
    for (__u64 at = CODE_BEHIND; at < CODE_BEHIND + CODE_AHEAD; at++) {
        if (!may_start_store(unwinder->interrupted.code[at]))
            continue;
        // Stores that follow a change of `ec->cfp` are to a frame that is still to come.
        const enum frame_access access = unwind_access_at(cpu, at);
        if (access != ACCESS_NONE)
            return access == ACCESS_FILLS_FRAME;
    }
    return false;
}
#else
// Returns an enum frame_access.
__noinline int unwind_access_next(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return ACCESS_LEAVES;
    return access_next(NULL, &unwinder->interrupted, unwinder->walk.leaf,
                       frame_pointer_of(unwinder));
}

__noinline int unwind_leaf_is_half_built(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || !unwinder->interrupted.ip)
        return false;
    interrupted_rewind(&unwinder->interrupted);
    for (__u32 i = 0; i < STEPS_AHEAD; i++) {
        const enum frame_access access = unwind_access_next(cpu);
        if (access != ACCESS_NONE)
            return access == ACCESS_FILLS_FRAME;
    }
    return false;
}
#endif
