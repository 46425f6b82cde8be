// The current thread's registers in user space, for a program that is not handed them.
#pragma once

#include "bpf/arch.h"
#include "bpf/kernel.h"

#define KERNEL_STACK_SIZE 16384
#define FRED_PADDING      16

static __always_inline __u64 user_ip_of(void *context)
{
    __u64 ip = 0;

    bpf_get_stack(context, &ip, sizeof(ip), BPF_F_USER_STACK);
    return ip;
}

static __always_inline void user_registers_copy(__u64 padding, __u64 registers[ARCH_REGISTER_WORDS])
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const __u64 top = (__u64)BPF_CORE_READ(task, stack) + KERNEL_STACK_SIZE;

    bpf_probe_read_kernel(registers, ARCH_REGISTER_WORDS * sizeof(__u64),
                          (const void *)(top - padding - bpf_core_type_size(struct pt_regs)));
}

// They lie at the top of the kernel stack. Linux 5.10 has no helper that knows where exactly, so
// `ip` must prove the place.
static __always_inline bool user_registers_read(__u64 ip, __u64 registers[ARCH_REGISTER_WORDS])
{
#pragma unroll
    for (__u64 padding = 0; padding <= FRED_PADDING; padding += FRED_PADDING) {
        user_registers_copy(padding, registers);
        if (registers[ARCH_IP_WORD] == ip)
            return ip != 0;
    }
    return false;
}

// The same in a system call, whose number proves the place. False in any other.
static __always_inline bool user_registers_of_syscall(__u64 number,
                                                      __u64 registers[ARCH_REGISTER_WORDS])
{
#pragma unroll
    for (__u64 padding = 0; padding <= FRED_PADDING; padding += FRED_PADDING) {
        user_registers_copy(padding, registers);
        if (registers[ARCH_SYSCALL_WORD] == number)
            return true;
    }
    return false;
}
