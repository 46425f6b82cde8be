// The one stream of named samples, and the only way to control it. Safe on any thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "profile/filter_miss.h"
#include "profile/profile_type.h"
#include "profile/sample.h"
#include "profile/version_log.h"
#include "ruby/process.h"
#include "ruby/vitals.h"

#define SAMPLER_DEFAULT_RATE     99
#define SAMPLER_MAX_RATE         10000
#define SAMPLER_DEFAULT_OVERHEAD 0.02
#define SAMPLER_DEFAULT_SLOW_NS  100000000

struct sampler;
struct subscription;

struct sampler_options {
    uint32_t rate_hz;
    // These processes and their descendants are sampled; with none, every Ruby process in sight.
    const pid_t *roots;
    size_t root_count;
    // The share of a process's CPU that probes may cost it, but for those on calls. 0 is no limit.
    double max_overhead;
    // What will be asked for, if that is known. Of other types, nothing true can then be told.
    const struct profile_type *only_type;
    bool forbids_calls;
    // Where a launched command's extension calls, or 0. With one, calls come from there.
    int extension_socket;
    // A request that lasts this long gets a profile of its own. 0 is SAMPLER_DEFAULT_SLOW_NS.
    int64_t slow_ns;
};

// Loads the BPF programs, attaches to the Rubies that already run, and starts the sampler's thread.
// No other thread may be at work yet, and only one sampler may run at a time.
struct sampler *sampler_start(const struct sampler_options *options, GError **error);
// Every subscription must have ended. NULL-safe.
void sampler_stop(struct sampler *sampler);
// The CPU time that one sample stands for.
int64_t sampler_period_ns(const struct sampler *sampler);

// Called on the sampler's thread, so it must be quick and must not call back into the sampler.
typedef void (*sample_fn)(const struct sample *sample, void *data);

struct interest {
    const struct profile_type *type;
    const struct label_filter *filter; // may be NULL; else it must outlive the subscription
    struct filter_miss *miss;          // may be NULL; else it is shown every sample of the kind
    int64_t duration_ns;               // or INT64_MAX
    sample_fn deliver;
    // Whether a source that can hold up its events had better do so. May be NULL.
    bool (*is_behind)(void *data);
    void *data;
    bool wants_native;  // frames of machine code, in PROFILE_CPU
    bool is_patient;    // nobody looks at its samples as they come
    bool is_one_window; // and not cut into many, which matters to sampler/growth.h
};

// In the notes: what comes before the reason for a process's absence, and a line that follows if
// not all were absent. History keeps them, so their words must stay.
#define NOTE_LEFT_OUT       "left out, because "
#define NOTE_OTHERS_COVERED "the other processes were profiled"

struct outcome {
    int64_t ended_ns; // up to when samples were delivered
    uint64_t lost;    // samples of any process, while the subscription lasted
    GPtrArray *notes; // lines for the reader: what was estimated, what was left out
    bool had_process; // a profiled Ruby matched at some time
    char *refusal;    // set if Rubies matched, but not one could deliver this kind
    char *crash;      // set if one crashed while probes were in it
};

// Attaches the probes that the matching processes need, which takes a moment, and then opens the
// window. Processes that appear later are probed as they do. `*from_ns` is on the monotonic clock.
struct subscription *sampler_subscribe(struct sampler *sampler, const struct interest *interest,
                                       int64_t *from_ns);
// Delivers what the kernel still holds; after that `deliver` is never called again.
struct outcome sampler_unsubscribe(struct sampler *sampler, struct subscription *subscription);
// The outcome so far of a subscription that goes on. With `starts_anew`, the next one begins now.
struct outcome sampler_outcome(struct sampler *sampler, struct subscription *subscription,
                               bool starts_anew);
// Calls `function` on the sampler's thread, once every sample up to now has been delivered.
void sampler_at_edge(struct sampler *sampler, void (*function)(void *data), void *data);

static inline void outcome_clear(struct outcome *outcome)
{
    g_clear_pointer(&outcome->notes, g_ptr_array_unref);
    g_clear_pointer(&outcome->refusal, g_free);
    g_clear_pointer(&outcome->crash, g_free);
}

typedef struct outcome outcome_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(outcome_t, outcome_clear)

// Samples since the start. One with several unnamed frames counts under each of their reasons.
struct sampler_totals {
    uint64_t taken; // and handed out; the lost ones come on top
    uint64_t lost_ring_full;
    uint64_t lost_process_gone;
    uint64_t recognised;          // sent without their callers
    uint64_t truncated;           // deeper than the walk goes
    uint64_t unnamed_unreadable;  // the kernel could not read a frame
    uint64_t unnamed_torn;        // a frame was changing
    uint64_t unnamed_code_gone;   // its code was freed, or its process exited, before it was named
    uint64_t unnamed_over_budget; // its process and its forks had had their share of our time
    uint64_t unnamed_stalled;     // its process's memory did not answer
};

// Whether its thread shows a sign of life within that time, and new processes can be opened.
bool sampler_is_turning(struct sampler *sampler, int64_t limit_ns);
struct sampler_totals sampler_totals(struct sampler *sampler);

enum process_status {
    PROCESS_PROFILING,
    PROCESS_STARTING,    // maps Ruby, but its VM does not run yet
    PROCESS_UNSUPPORTED, // its Ruby matches none of our layouts
    PROCESS_UNREADABLE,  // we may not read its memory
};

// Static text. Exactly one is set if the process is profiled, else neither.
struct type_support {
    const char *source;   // "timer", "scheduler", "faults", "usdt", "uprobe" or "sampling"
    const char *obstacle; // why it has none
};

struct process_report {
    pid_t pid;
    uint64_t instance; // differs between profiled processes that have had the same pid; else 0
    enum process_status status;
    char *reason; // why it is not profiled, or a caveat if it is; NULL if there is nothing to say
    const struct labels *labels;
    struct ruby_vitals vitals;
    struct type_support support[PROFILE_TYPE_COUNT];
    struct type_support requests; // whether all of its requests can be counted
};

const char *process_status_name(enum process_status status);
// The Ruby processes in scope right now, by pid: an array that owns its `struct process_report`s.
GPtrArray *sampler_list_processes(struct sampler *sampler);
// The same at less cost, and without waiting for any that is being opened: only those that are
// profiled, with no `reason`, `support` or count of threads.
GPtrArray *sampler_list_heaps(struct sampler *sampler);
// A new log, on the monotonic clock, of the versions that run and of those that have ended since
// the last call with `forgets`.
struct version_log *sampler_log_versions(struct sampler *sampler, bool forgets);
// The requests that still run and are past `slow_ns`: an array that owns its
// `struct slow_request`s. It is empty unless someone subscribes to `requests_type`.
GPtrArray *sampler_list_slow_requests(struct sampler *sampler);
// What is known of a profiled process, for a worker to read it by: its pid and its VM, but no
// image. Nothing of the process is touched. It fails if the whole family counts as stalled.
bool sampler_open_process(struct sampler *sampler, pid_t pid, struct ruby_process *process,
                          GError **error);
// Counts a worker's stalled read of the process against its family (process/read_budget.h).
void sampler_note_stall(struct sampler *sampler, pid_t pid);
// Whether any process in scope, Ruby or not, still runs. Always true without roots.
bool sampler_scope_is_alive(struct sampler *sampler);

typedef struct sampler sampler_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sampler_t, sampler_stop)
