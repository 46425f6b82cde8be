// Has the kernel copy native stacks in the processes that subscriptions want them from, and adds
// their frames to samples. The sampler's thread only.
#pragma once

#include "sampler/targets.h"

struct native_frames;

struct native_frames *native_frames_new(struct kernel *kernel, struct targets *targets,
                                        const GPtrArray *subscriptions);
void native_frames_free(struct native_frames *natives);
bool native_frames_are_prepared(const struct native_frames *natives);

// Takes the kernel's symbols, which a subscriber has read on its own thread.
void native_frames_prepare(struct native_frames *natives, struct symbols *kernel);
// With `is_edge`, the subscriptions have changed.
void native_frames_update(struct native_frames *natives, bool is_edge, int64_t now_ns);
// Puts the raw sample's native frames, if it has any, on top of the named one's.
void native_frames_add(struct native_frames *natives, struct target *target,
                       const struct raw_sample *raw, struct sample *sample);
