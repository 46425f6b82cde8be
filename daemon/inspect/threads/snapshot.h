// Every thread of one process, now. It needs only the right to read that process's memory, and
// shares nothing with the sampler. It can stall, so the daemon leaves it to a worker (in_worker.h).
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "profile/thread_state.h"
#include "ruby/vm.h"

struct thread_snapshot {
    uint32_t number; // from 1
    uint32_t ractor; // from 1
    uint64_t address;
    pid_t tid;  // 0 for an M:N thread that is parked
    char *name; // "" if it has none
    enum thread_state state;
    int64_t idle_ns; // since it last ran; -1 if unknown

    GPtrArray *frames;        // of struct frame, leaf first
    uint32_t unsteady_frames; // at the leaf, which changed while they were read
    bool is_steady;
    int64_t read_ns;   // when they were read
    uint64_t context;  // of the fiber that they are of
    GArray *controls;  // of struct control_frame, one for each frame
    GPtrArray *values; // likewise, as in frame_values.h; NULL unless they were asked for

    char *endpoint;     // NULL if it serves none
    int64_t request_ns; // how long it has been in its request or job; -1 if unknown
    char *peer;         // NULL unless it waits for one

    // Read along with the stack, so that they are of the same moment:
    uint64_t gvl_holder_address;
    uint64_t awaited_mutex;

    const struct thread_snapshot *gvl_holder;
    const char *lock; // "Mutex" or "Monitor" if it waits for one
    const struct thread_snapshot *lock_holder;
    uint32_t deadlock; // from 1: the circle of waits that it is part of
};

struct snapshot {
    pid_t pid;
    char *ruby; // the version
    bool is_stopped;
    bool lacks_values; // some frames do, since there were too many
    uint32_t ractor_count;
    uint32_t deadlock_count;
    GPtrArray *threads; // of struct thread_snapshot
};

#define SNAPSHOT_MAX_STARTS 128

// The starts of requests that the caller knows to be under way. They serve for the threads whose
// framework keeps none. It holds no pointer, so that it can go to a worker.
struct known_starts {
    uint32_t count;
    struct known_start {
        uint64_t context; // of its fiber, since a native thread may serve several at once
        int64_t start_ns; // on the clock of base/clock.h
    } items[SNAPSHOT_MAX_STARTS];
};

struct snapshot_options {
    bool wants_values;                 // the program's data: for the command only
    const struct known_starts *starts; // may be NULL
};

struct snapshot *snapshot_take(const struct ruby *ruby, const struct snapshot_options *options,
                               GError **error);
void snapshot_free(struct snapshot *snapshot);

typedef struct snapshot snapshot_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(snapshot_t, snapshot_free)
