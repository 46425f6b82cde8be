// What differs between x86-64 and arm64, for the BPF programs and the daemon.
#pragma once

#if defined(__x86_64__)
#define ARCH_IS_X86         1
#define ARCH_THREAD_POINTER thread.fsbase
#define ARCH_IP_WORD        16 // in the registers of a perf sample
#define ARCH_SP_WORD        19
#define ARCH_REGISTER_WORDS 21
#define ARCH_RESULT_WORD    10
#define ARCH_ARGUMENT_WORDS                                                                        \
    {                                                                                              \
        14, 13, 12                                                                                 \
    }
#define ARCH_PRESERVED_WORD 0 // from here on lie the registers that calls preserve
#define ARCH_ELF_MACHINE    EM_X86_64
#define ARCH_ELF_IMPORT     R_X86_64_GLOB_DAT
#define ARCH_MUTEX_SIZE     40
#define ARCH_PTHREAD_TID_OFFSETS                                                                   \
    {                                                                                              \
        48, 720                                                                                    \
    } // musl, glibc
// The thread pointer addresses the pthread itself; thread-local storage lies below.
#define ARCH_TLS_ABOVE_POINTER 0
#elif defined(__aarch64__)
#define ARCH_IS_X86         0
#define ARCH_THREAD_POINTER thread.uw.tp_value
#define ARCH_IP_WORD        32
#define ARCH_SP_WORD        31
#define ARCH_REGISTER_WORDS 34
#define ARCH_RESULT_WORD    0
#define ARCH_ARGUMENT_WORDS                                                                        \
    {                                                                                              \
        0, 1, 2                                                                                    \
    }
#define ARCH_PRESERVED_WORD 19
#define ARCH_ELF_MACHINE    EM_AARCH64
#define ARCH_ELF_IMPORT     R_AARCH64_GLOB_DAT
#define ARCH_MUTEX_SIZE     48
#define ARCH_PTHREAD_TID_OFFSETS                                                                   \
    {                                                                                              \
        32, 208                                                                                    \
    } // musl, glibc
// The thread pointer addresses the end of the pthread; thread-local storage lies above.
#define ARCH_TLS_ABOVE_POINTER 1
#else
#error "rbloupe runs on x86-64 and arm64"
#endif
