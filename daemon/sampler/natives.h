// Has the kernel copy native stacks in the processes that subscriptions want them from, and adds
// their frames to samples. The sampler's thread only.
#pragma once

#include "sampler/targets.h"

struct natives;

struct natives *natives_new(struct kernel *kernel, struct targets *targets,
                            const GPtrArray *subscriptions);
void natives_free(struct natives *natives);
bool natives_are_prepared(const struct natives *natives);

// Takes the kernel's symbols, which a subscriber has read on its own thread.
void natives_prepare(struct natives *natives, struct symbols *kernel);
// With `is_edge`, the subscriptions have changed.
void natives_update(struct natives *natives, bool is_edge, int64_t now_ns);
// Puts the raw sample's native frames, if it has any, on top of the named one's.
void natives_add(struct natives *natives, struct target *target, const struct raw_sample *raw,
                 struct sample *sample);
