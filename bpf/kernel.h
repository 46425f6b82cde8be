// The few kernel structures that we read; libbpf fits them to the running kernel.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
};

struct thread_struct {
    unsigned long fsbase; // x86-64
    struct {
        unsigned long tp_value;
    } uw; // arm64
};

struct pt_regs {
    unsigned long sp;
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct hw_perf_event {
    __u64 sample_period;
    __u64 interrupts;
};

struct perf_event {
    struct hw_perf_event hw;
};

struct bpf_perf_event_data_kern {
    struct perf_event *event;
};

typedef struct {
    long counter;
} atomic_long_t;

struct percpu_counter {
    __s64 count;
    __s32 *counters;
};

struct mm_struct {
    struct percpu_counter rss_stat[4];
};

// Before Linux 6.2:
struct mm_rss_stat {
    atomic_long_t count[4];
};

struct mm_struct___before_6_2 {
    struct mm_rss_stat rss_stat;
};

struct task_rss_stat {
    int count[4];
};

struct task_struct___before_6_2 {
    struct task_rss_stat rss_stat;
};

struct bpf_array {
    void *pptrs[1];
};

struct vm_unmapped_area_info {
    unsigned long length;
};

struct task_struct___before_5_14 {
    long state;
};

struct task_struct {
    unsigned int __state; // NOLINT(bugprone-reserved-identifier): the kernel's name
    void *stack;
    int exit_code;
    int pid;
    int tgid;
    unsigned int in_execve : 1;
    __u64 start_time;
    struct sched_entity se;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct files_struct *files;
    unsigned long numa_faults_locality[3];
    struct thread_struct thread;
};

#pragma clang attribute pop

// 0 while it is runnable.
static __always_inline __u32 task_state(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->__state))
        return BPF_CORE_READ(task, __state);
    return BPF_CORE_READ((const struct task_struct___before_5_14 *)task, state);
}
