// Wall time: at each tick, looks at every thread of the processes that subscriptions want. The
// sampler's thread only, but for wall_load().
#pragma once

#include "sampler/targets.h"

struct wall;

struct wall *wall_new(struct kernel *kernel, struct targets *targets,
                      const GPtrArray *subscriptions, int64_t period_ns);
void wall_free(struct wall *wall);

// Loads the BPF programs if that has not been done. It is slow, so it is for the thread that is
// about to subscribe.
void wall_load(struct wall *wall);
// With `is_edge`, all time up to `now_ns` is handed out. Returns when it is next due, or INT64_MAX.
int64_t wall_update(struct wall *wall, bool is_edge, int64_t now_ns);
