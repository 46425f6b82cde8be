// The one stream of named samples, and the only way to control it. Safe on any thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "profile/sample.h"
#include "ruby/vitals.h"

#define SAMPLER_DEFAULT_RATE 99
#define SAMPLER_MAX_RATE     10000

struct sampler;
struct subscription;

struct sampler_options {
    uint32_t rate_hz;
    // These processes and their descendants are sampled; with none, every Ruby process in sight.
    const pid_t *roots;
    size_t root_count;
};

// Loads the BPF programs, attaches to the Rubies that already run, and starts the sampler's thread.
struct sampler *sampler_start(const struct sampler_options *options, GError **error);
// Every subscription must have ended. NULL-safe.
void sampler_stop(struct sampler *sampler);
// The CPU time that one sample stands for.
int64_t sampler_period_ns(const struct sampler *sampler);

// Called on the sampler's thread, so it must be quick and must not call back into the sampler.
typedef void (*sample_fn)(const struct sample *sample, void *data);

// Delivers every sample taken in [from_ns, to_ns), on the monotonic clock.
struct subscription *sampler_subscribe(struct sampler *sampler, int64_t from_ns, int64_t to_ns,
                                       sample_fn deliver, void *data);
// Delivers what the kernel still holds; after that `deliver` is never called again.
// Returns how many samples, of any process, were lost while the subscription lasted.
uint64_t sampler_unsubscribe(struct sampler *sampler, struct subscription *subscription);

// Samples since the start. One with several unnamed frames counts under each of their reasons.
struct sampler_totals {
    uint64_t taken; // and handed out; the lost ones come on top
    uint64_t lost_ring_full;
    uint64_t lost_process_gone;
    uint64_t truncated;          // deeper than the walk goes
    uint64_t unnamed_unreadable; // the kernel could not read a frame
    uint64_t unnamed_torn;       // a frame was changing
    uint64_t unnamed_code_gone;  // its code was freed, or its process exited, before it was named
};

// It waits for the sampler's thread, so an answer also shows that the thread is alive.
struct sampler_totals sampler_totals(struct sampler *sampler);

enum process_status {
    PROCESS_PROFILING,
    PROCESS_STARTING,    // maps Ruby, but its VM does not run yet
    PROCESS_UNSUPPORTED, // its Ruby matches none of our layouts
    PROCESS_UNREADABLE,  // we may not read its memory
};

struct process_report {
    pid_t pid;
    enum process_status status;
    char *reason; // why it is not profiled, or a caveat if it is; NULL if there is nothing to say
    const struct labels *labels;
    struct ruby_vitals vitals;
};

const char *process_status_name(enum process_status status);
// The Ruby processes in scope right now, by pid: an array that owns its `struct process_report`s.
GPtrArray *sampler_list_processes(struct sampler *sampler);
// Whether any process in scope, Ruby or not, still runs. Always true without roots.
bool sampler_scope_is_alive(struct sampler *sampler);

// Fails with ERROR_NO_PROCESS unless `pid` is a live process (a thread's id is named as such).
bool sampler_check_pid(pid_t pid, GError **error);

typedef struct sampler sampler_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sampler_t, sampler_stop)
