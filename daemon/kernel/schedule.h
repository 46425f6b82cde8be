// The kernel's account of native threads: whether each runs, waits for a CPU or sleeps. One thread
// at a time may use it.
#pragma once

#include "bpf/schedule.h"
#include "kernel/kernel.h"

struct schedule;

struct schedule *schedule_load(const struct kernel *kernel, GError **error);
void schedule_unload(struct schedule *schedule);

// While it is attached, every context switch of the host costs two lookups.
bool schedule_attach(struct schedule *schedule, GError **error);
void schedule_detach(struct schedule *schedule);

void schedule_announce_tick(struct schedule *schedule, int64_t time_ns);
// NATIVE_UNSEEN if it has not changed since the announced tick, or that is still to come.
enum native_state schedule_state_at_tick(const struct schedule *schedule,
                                         const volatile struct native_thread *native);

// Watches are counted. NULL if the process has no such thread, or too many are watched.
const volatile struct native_thread *schedule_watch(struct schedule *schedule, pid_t pid,
                                                    pid_t tid);
void schedule_unwatch(struct schedule *schedule, pid_t tid);

// Interrupts the CPU, to walk the stack of the Ruby thread at `thread` if `tid` runs it there.
// `*sample` lasts until the next call.
enum glimpse_result schedule_glimpse(const struct schedule *schedule, uint32_t cpu, pid_t tid,
                                     uint64_t thread, const struct raw_sample **sample);

// It is ordered with the reads of the thread's memory before and after it.
static inline union native_status native_status_of(const volatile struct native_thread *native)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return (union native_status){.word = __atomic_load_n(&native->status.word, __ATOMIC_ACQUIRE)};
}
