// The Ruby processes in scope, kept in step with the kernel's registrations. The sampler's thread
// only.
#pragma once

#include <stdint.h>

#include "kernel/kernel.h"
#include "kernel/process_news.h"
#include "sampler/target.h"

struct targets;

// Takes a `struct targets` as its data.
extern const struct news_listener targets_listener;

struct targets *targets_new(struct kernel *kernel, GError **error);
void targets_free(struct targets *targets);

// Has the next update look at every process.
void targets_rescan(struct targets *targets);
// For the successor of a thread that has stalled for so long, perhaps in the middle of an update.
void targets_resume(struct targets *targets, int64_t stall_ns);
// Readable when an update is due early.
int targets_fd(const struct targets *targets);
// Acts on the news so far and attaches to the VMs that have started. It drains the kernel's
// samples before it forgets a process. Returns when it is next due, or INT64_MAX.
int64_t targets_update(struct targets *targets);
// Whether a VM was found that may only need a moment more to boot.
bool targets_await_verdict(const struct targets *targets);
// Whether a worker has yet to say what some process is.
bool targets_are_opening(const struct targets *targets);
bool targets_any(const struct targets *targets);

// The process that the sample came from, or NULL if nothing is known of it any more.
struct target *targets_find(struct targets *targets, const struct raw_sample *sample);
// That process's parent, if all of the sample's frames are the parent's too; else NULL.
struct target *targets_find_parent(const struct targets *targets, const struct raw_sample *sample);
struct target *targets_by_pid(const struct targets *targets, pid_t pid);
// `visit` must not drain or update.
void targets_each(const struct targets *targets, void (*visit)(struct target *target, void *data),
                  void *data);
// Changes whenever a process comes, goes, or gains its interpreter or its VM.
uint64_t targets_version(const struct targets *targets);
// A new log, on the monotonic clock, of the targets and of those that have gone since the last call
// with `forgets`.
struct version_log *targets_log_versions(struct targets *targets, int64_t to_ns, bool forgets);
