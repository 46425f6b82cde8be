// Software perf events on all threads of one process, so that other processes pay nothing. They are
// inherited by the threads and forks that a covered thread makes, and last for as long as a
// reference does.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct bpf_program;

struct thread_event {
    uint64_t counter; // enum perf_sw_ids
    uint64_t period;
    const struct bpf_program *program; // may be NULL
};

struct thread_events;

struct thread_events *thread_events_new(void);
// On failure it sets errno; a call that was cut short can be repeated.
bool thread_events_cover(struct thread_events *events, pid_t pid, const struct thread_event *kinds,
                         size_t count);
struct thread_events *thread_events_ref(struct thread_events *events);
void thread_events_unref(struct thread_events *events);
