// What differs between x86-64 and arm64, for the BPF programs and the daemon.
#pragma once

#if defined(__x86_64__)
#define ARCH_IS_X86         1
#define ARCH_THREAD_POINTER thread.fsbase
#define ARCH_IP_WORD        16 // in the registers of a perf sample
#define ARCH_SP_WORD        19
#define ARCH_REGISTER_WORDS 21
#define ARCH_RESULT_WORD    10
#define ARCH_SYSCALL_WORD   15
#define ARCH_SYS_FOURTH_WORD                                                                       \
    7 // a system call has only its first three arguments where a function does
#define ARCH_SYS_MREMAP 25
#define ARCH_ARGUMENT_WORDS                                                                        \
    {                                                                                              \
        14, 13, 12, 11                                                                             \
    }
#define ARCH_ELF_MACHINE     EM_X86_64
#define ARCH_ELF_IMPORT      R_X86_64_GLOB_DAT
#define ARCH_ELF_STUB_IMPORT R_X86_64_JUMP_SLOT
#define ARCH_MUTEX_SIZE      40
#define ARCH_PTHREAD_TID_OFFSETS                                                                   \
    {                                                                                              \
        48, 720                                                                                    \
    }                            // musl, glibc
#define ARCH_RED_ZONE        128 // below the stack pointer, where a leaf may keep registers
#define ARCH_ADDRESS_MASK    (~0ULL)
#define ARCH_DWARF_REGISTERS 17
#define ARCH_DWARF_SP        7
#define ARCH_UNWOUND_COUNT   3
// clang-format off
#define ARCH_DWARF_WORDS       {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16}
#define ARCH_UNWOUND_REGISTERS {3, 6, 16} // those that frames are found by; the return address
// clang-format on
// The thread pointer addresses the pthread itself; thread-local storage lies below.
#define ARCH_TLS_ABOVE_POINTER 0
#elif defined(__aarch64__)
#define ARCH_IS_X86          0
#define ARCH_THREAD_POINTER  thread.uw.tp_value
#define ARCH_IP_WORD         32
#define ARCH_SP_WORD         31
#define ARCH_REGISTER_WORDS  34
#define ARCH_RESULT_WORD     0
#define ARCH_SYSCALL_WORD    8
#define ARCH_SYS_FOURTH_WORD 3
#define ARCH_SYS_MREMAP      216
#define ARCH_ARGUMENT_WORDS                                                                        \
    {                                                                                              \
        0, 1, 2, 3                                                                                 \
    }
#define ARCH_ELF_MACHINE     EM_AARCH64
#define ARCH_ELF_IMPORT      R_AARCH64_GLOB_DAT
#define ARCH_ELF_STUB_IMPORT R_AARCH64_JUMP_SLOT
#define ARCH_MUTEX_SIZE      48
#define ARCH_PTHREAD_TID_OFFSETS                                                                   \
    {                                                                                              \
        32, 208                                                                                    \
    } // musl, glibc
#define ARCH_RED_ZONE          0
#define ARCH_ADDRESS_MASK      ((1ULL << 48) - 1) // without a pointer's signature
#define ARCH_DWARF_REGISTERS   32
#define ARCH_DWARF_SP          31
#define ARCH_UNWOUND_COUNT     2
// clang-format off
#define ARCH_DWARF_WORDS       {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, \
                                20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31}
#define ARCH_UNWOUND_REGISTERS {29, 30}
// clang-format on
// The thread pointer addresses the end of the pthread; thread-local storage lies above.
#define ARCH_TLS_ABOVE_POINTER 1
#else
#error "rbloupe runs on x86-64 and arm64"
#endif
