// The latest samples, which stand in for those that were counted but not seen.
#pragma once

#include "sampler/probes/tracker.h"

#define RECENT_SAMPLES 1024

struct recent {
    GQueue entries;
    int64_t total;
    bool is_stale; // set it, and they make way as soon as there is another
};

// Takes `held`.
void recent_add(struct recent *recent, struct held *held, int64_t count);
// Emits `amount` in their proportions, as counts or, with `is_time`, as weights that count nothing.
// False if there are none.
bool recent_spread(struct recent *recent, const struct feed *feed, int64_t time_ns, int64_t amount,
                   bool is_time);
void recent_clear(struct recent *recent);
