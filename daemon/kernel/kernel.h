// The BPF programs, loaded: their maps, and the ring that their samples come through.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "bpf/records.h"

struct kernel;
struct bpf_program;
struct rbloupe_bpf;

// `sample` is valid during the call, as far as `frames[depth]`.
typedef void (*raw_sample_fn)(const struct raw_sample *sample, void *data);
typedef void (*raw_event_fn)(const struct raw_event *event, const struct raw_sample *sample,
                             void *data);
typedef int64_t (*raw_record_fn)(const void *record, size_t size, void *data);

// Loads the programs and attaches those that follow fork, exec, exit and CPUs coming online.
struct kernel *kernel_load(bool scoped, int64_t period_ns, raw_sample_fn receive, void *data,
                           GError **error);
void kernel_unload(struct kernel *kernel);

const struct bpf_program *kernel_timer_program(const struct kernel *kernel);
// CALLERS_SETS of them, for the daemon to write (bpf/callers.h).
struct callers_set *kernel_known_callers(const struct kernel *kernel);
int64_t kernel_period_ns(const struct kernel *kernel);
const struct rbloupe_bpf *kernel_skeleton(const struct kernel *kernel);
// From now on a source's own ring is watched and drained along with the timers'.
bool kernel_add_events(struct kernel *kernel, int ring_fd, raw_event_fn receive, void *data);
// The same for a ring with records of another form. `receive` returns when each was made.
bool kernel_add_records(struct kernel *kernel, int ring_fd, raw_record_fn receive, void *data);
// Readable when samples should not wait, or CPUs have come or gone.
int kernel_fd(const struct kernel *kernel);
// Hands over every sample taken before the call. False if it stopped at a later one, which may have
// left other rings unread.
bool kernel_drain(struct kernel *kernel);
// From 0 to 1, at which samples are lost.
double kernel_ring_fullness(const struct kernel *kernel);
struct counters kernel_counters(const struct kernel *kernel);

bool kernel_register(struct kernel *kernel, pid_t pid, const struct registration *registration);
void kernel_unregister(struct kernel *kernel, pid_t pid);
bool kernel_find_registration(const struct kernel *kernel, pid_t pid,
                              struct registration *registration);
// Whether its samples, and those of its later forks, come with a raw_native.
void kernel_want_native(struct kernel *kernel, pid_t pid, bool wanted);
// From now on a Rack server's frames are no level of a request there (bpf/request_levels.h).
void kernel_ignore_servers(struct kernel *kernel, pid_t pid);

// The scope's members pass membership on to their children.
bool kernel_scope_add(struct kernel *kernel, pid_t pid);
void kernel_scope_remove(struct kernel *kernel, pid_t pid);
bool kernel_scope_contains(const struct kernel *kernel, pid_t pid);
// An array of pid_t.
GArray *kernel_scope_list(const struct kernel *kernel);
