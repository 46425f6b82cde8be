// The kernel's counts of the current process's resident pages.
//
// Each has a shared part, and a part that is local to a CPU (before Linux 6.2, to a thread), which
// is added to the shared one now and then. Only both together show what one fault did.
#pragma once

#include "bpf/shared.h"

// Indexes of the kernel's.
#define MM_FILEPAGES  0
#define MM_ANONPAGES  1
#define MM_SHMEMPAGES 3

struct resident_count {
    __s64 shared;
    __s64 local;
};

struct resident_counts {
    struct resident_count anonymous;
    struct resident_count file;
    struct resident_count shmem;
};

// `cpu_offset` is the distance of this CPU's copy of any per-CPU variable from its pointer.
static __always_inline struct resident_count resident_count_of(const struct percpu_counter *counter,
                                                               __u64 cpu_offset)
{
    const __u64 locals = (__u64)BPF_CORE_READ(counter, counters);
    __s32 local = 0;

    if (locals)
        bpf_probe_read_kernel(&local, sizeof(local), (const void *)(locals + cpu_offset));
    return (struct resident_count){BPF_CORE_READ(counter, count), local};
}

// A macro, since the index must be a constant for libbpf to fit it to the kernel.
#define RESIDENT_READ(to, member)                                                                  \
    do {                                                                                           \
        if (!bpf_core_type_exists(struct mm_rss_stat)) {                                           \
            (to) = resident_count_of(__builtin_preserve_access_index(&mm->rss_stat[member]),       \
                                     cpu_offset);                                                  \
            break;                                                                                 \
        }                                                                                          \
        (to).shared = BPF_CORE_READ(older_mm, rss_stat.count[member].counter);                     \
        (to).local = bpf_core_field_exists(older_task->rss_stat)                                   \
                         ? BPF_CORE_READ(older_task, rss_stat.count[member])                       \
                         : 0;                                                                      \
    } while (0)

static __always_inline void resident_read(struct resident_counts *counts, __u64 cpu_offset)
{
    const struct task_struct *task = current_task();
    const struct mm_struct *mm = BPF_CORE_READ(task, mm);
    const struct task_struct___before_6_2 *older_task = (const void *)task;
    const struct mm_struct___before_6_2 *older_mm = (const void *)mm;

    RESIDENT_READ(counts->anonymous, MM_ANONPAGES);
    RESIDENT_READ(counts->file, MM_FILEPAGES);
    RESIDENT_READ(counts->shmem, MM_SHMEMPAGES);
}

// Other threads change the shared part, so it is left out where the local one tells the change.
static __always_inline __s64 resident_change(const struct resident_count *before,
                                             const struct resident_count *after)
{
    const __s64 local = after->local - before->local;

    return after->local && local > 0 ? local : local + after->shared - before->shared;
}
