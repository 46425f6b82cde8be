// One process that is probed. It outlives an exec, so that probes in the same interpreter stay in.
#pragma once

#include "sampler/probes/probe_set.h"

// What all probed processes share.
struct probe_tools {
    const GPtrArray *subscriptions;
    struct ruby_stack *stack;
    struct sampler_options options;
    // NULL until probes are first wanted, and for good if they failed to load.
    struct probes *probes;
    struct attacher *attacher;
    struct watchpoints *watchpoints;
    char *failure;
};

struct probed;

bool probed_is_any_wanted(const struct probe_tools *tools);
// Whether any subscription wants something of it that the timer does not give.
bool probed_is_wanted(const struct probe_tools *tools, struct target *target);

struct probed *probed_new(const struct probe_tools *tools, pid_t pid);
void probed_free(struct probed *probed);

// An update has two halves, with a drain of the rings between them. `target` is NULL if the process
// is no Ruby now.
bool probed_is_due(const struct probed *probed, const struct target *target, int64_t now_ns);
void probed_read(struct probed *probed, const struct target *target, int64_t now_ns);
// Returns when it is next due, or 0 if it can be freed.
int64_t probed_update(struct probed *probed, struct target *target, bool is_edge);
// Whether nothing that is wanted of it is still being attached.
bool probed_is_ready(const struct probed *probed);
int64_t probed_due_ns(const struct probed *probed);
void probed_hurry(struct probed *probed);

// For the type `retained` (probes/retention.h). The first returns when it is next due.
int64_t probed_follow_objects(struct probed *probed, struct target *target, int64_t now_ns);
void probed_measure_objects(struct probed *probed, struct target *target);
void probed_deliver_objects(struct probed *probed, const GPtrArray *windows);

// With no `event`, the sample is the timer's.
void probed_take(struct probed *probed, struct target *target, const struct raw_event *event,
                 const struct raw_sample *raw);
