// Copies what the daemon needs to unwind machine code: the registers, the top of the stack and, for
// a tick in the kernel, the kernel's own frames.
#pragma once

#include "bpf/registers.h"
#include "bpf/unwind.h"

// A page at a time: a large frame leaves pages that were never touched, and the stack may end.
static __always_inline __u32 native_copy_stack(struct raw_native *native)
{
    __u64 size = -native->stack_start % RAW_PAGE_SIZE;
    __u32 copied = 0;

    WALK_OPAQUE(size);
    if (size < RAW_PAGE_SIZE && memory_read(NULL, native->stack_start, native->stack, size))
        copied = size;
    size &= RAW_PAGE_SIZE - 1;
#pragma unroll
    for (__u32 page = 0; page < RAW_STACK_PAGES; page++, size += RAW_PAGE_SIZE) {
        if (memory_read(NULL, native->stack_start + size, native->stack + size, RAW_PAGE_SIZE))
            copied = size + RAW_PAGE_SIZE;
    }
    return copied;
}

// Puts it after the sample's frames. `context` holds the interrupted registers.
static __always_inline void native_take(const __u64 *context, struct unwinder *unwinder)
{
    struct raw_sample *sample = &unwinder->walk.sample;
    __u64 depth = sample->depth;

    WALK_OPAQUE(depth);
    if (depth > RAW_MAX_FRAMES + 1)
        return;
    struct raw_native *native = (struct raw_native *)(sample->frames + depth);
    native->kernel_depth = 0;
    if (sample->is_in_kernel) {
        const long size = bpf_get_stack((void *)context, native->kernel, sizeof(native->kernel), 0);
        native->kernel_depth = size > 0 ? size / sizeof(__u64) : 0;
        if (!user_registers_read(sample->user_ip, native->registers)) {
            native->registers[ARCH_IP_WORD] = sample->user_ip;
            native->registers[ARCH_SP_WORD] = 0;
        }
    } else {
#pragma unroll
        for (__u32 i = 0; i < ARCH_REGISTER_WORDS; i++)
            native->registers[i] = ((const volatile __u64 *)context)[i];
    }
    native->stack_start = native->registers[ARCH_SP_WORD] - ARCH_RED_ZONE;
    native->stack_size = native_copy_stack(native);
    sample->native_size = offsetof(struct raw_native, stack) + native->stack_size;
}
