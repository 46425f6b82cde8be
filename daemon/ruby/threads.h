// A VM's Ractors, their threads, and who holds and who awaits each GVL. All of it may be changing.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "bpf/records.h"

#define RUBY_MAX_THREADS 32768
#define RUBY_NO_THREADS  "its list of threads was not found; upgrade rbloupe"

struct ruby;
struct ruby_vm;

// Offsets in a Ractor or, before Ractors, in the VM. All are 0 if they could not be proven.
struct thread_places {
    uint16_t list;
    uint16_t count;
    uint16_t gvl_holder;
    uint16_t gvl_queue;
    uint16_t ractor_node; // in the VM's list
    uint16_t pthread_tid; // in the C library's thread
    pid_t main_tid;       // not the pid if a program embeds Ruby on another thread; no fork's
};

struct thread_places ruby_threads_locate(const struct ruby *ruby, uint64_t main_thread);
// What the kernel needs of them.
struct gvl_layout ruby_gvl_layout(const struct ruby_vm *vm);

// Before Ractors, the VM stands in for the only one.
struct ruby_ractor {
    uint64_t address;
    uint64_t last_thread; // one of these two changes when a thread comes or goes
    uint32_t thread_count;
    uint64_t gvl_holder;
    bool is_contended;
};

// These append to an array, and fail if the list changed under them.
bool ruby_list_ractors(const struct ruby *ruby, GArray *ractors); // of struct ruby_ractor
bool ruby_list_threads(const struct ruby *ruby, const struct ruby_ractor *ractor, GArray *threads);
bool ruby_list_gvl_queue(const struct ruby *ruby, const struct ruby_ractor *ractor,
                         GArray *threads); // both of uint64_t

// Whether two lists have the same Ractors, and no sign of a change in their threads.
bool ruby_ractors_match(const GArray *before, const GArray *now);

// These two cost the same however long the queue is.
uint64_t ruby_gvl_holder(const struct ruby *ruby, const struct ruby_ractor *ractor);
bool ruby_thread_is_queued(const struct ruby *ruby, uint64_t address);

struct ruby_thread {
    uint64_t object;
    uint64_t context;
    pid_t inner_tid; // in the process's PID namespace; 0 for an M:N thread that is parked
    // It is neither asleep nor in a blocking call, so if it lacks the GVL it waits for it. Only set
    // where the GVL's queue does not hold all that wait.
    bool is_ready;
};

// The descriptor that a parked M:N thread has left Ruby's timer thread to watch; -1 if none.
int ruby_parked_descriptor(const struct ruby *ruby, uint64_t address);
// False if it is no thread, or no longer.
bool ruby_thread_read(const struct ruby *ruby, uint64_t address, struct ruby_thread *thread);
