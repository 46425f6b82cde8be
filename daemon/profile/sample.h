// One named sample, as the sampler hands it out. It is borrowed: valid during the call only.
#pragma once

#include <stdint.h>

#include "profile/frame.h"
#include "profile/labels.h"

struct sample {
    int64_t time_ns; // monotonic
    uint32_t pid;
    uint32_t tid;
    int64_t count;  // events that it stands for
    int64_t weight; // their cost, in the unit of the profile's last sample type
    const struct labels *labels;
    uint32_t depth;                    // at least 1
    const struct frame *const *frames; // leaf first
};
