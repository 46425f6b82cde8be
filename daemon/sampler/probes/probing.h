// Keeps probes in the processes that subscriptions want them in, and only in those. The sampler's
// thread only, but for probing_load().
#pragma once

#include "sampler/sampler.h"
#include "sampler/targets.h"

struct probing;

struct probing *probing_new(struct kernel *kernel, struct targets *targets,
                            const GPtrArray *subscriptions, const struct sampler_options *options);
// Returns once every probe is out.
void probing_free(struct probing *probing);

// Loads the probes' program if that has not been done. It is slow, so it is for the thread that is
// about to subscribe.
void probing_load(struct probing *probing, const struct profile_type *type);
// With `is_edge`, all is brought up to the time that `*now_ns` is set to. Returns when it is next
// due, or INT64_MAX.
int64_t probing_update(struct probing *probing, bool is_edge, int64_t *now_ns);
// Readable when an update is due early; may be -1.
int probing_fd(const struct probing *probing);
bool probing_is_active(const struct probing *probing);
// Whether no probe is on its way in.
bool probing_is_ready(const struct probing *probing);
uint64_t probing_lost(const struct probing *probing);
// For a timer's sample in the collector.
void probing_take_gc_sample(struct probing *probing, struct target *target,
                            const struct raw_sample *raw);
