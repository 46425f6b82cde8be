// One named sample, as the sampler hands it out. It is borrowed: valid during the call only.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/frame.h"
#include "profile/labels.h"

// A step of call_steps_type. The sample's one frame is the method; a C method's has the file and
// line of its call. A return's weight is the time since its entry, or -1 if that was not seen.
struct call_step {
    bool is_return;
    uint32_t level; // how many calls that it is inside of were seen to begin, on this fiber
    uint64_t fiber; // tells one thread's fibers apart
};

// Set in the `tid` of a thread that has none of the kernel's, such as an M:N thread. Such a number
// only tells threads apart, and is never shown.
#define SAMPLE_MADE_UP_TID (1U << 30)

struct sample {
    int64_t time_ns; // monotonic
    uint32_t pid;
    uint32_t tid;
    int64_t count;  // events that it stands for
    int64_t weight; // their cost, in the unit of the profile's last sample type
    const struct labels *labels;
    uint32_t depth;                    // at least 1
    const struct frame *const *frames; // leaf first
    const struct call_step *step;      // NULL but in call_steps_type
    const struct request_end *request; // NULL but in requests_type, whose samples have no frames
    uint32_t native_depth;             // how many of the frames, from the leaf, are machine code
    // Its amounts were scaled up from a part of the events, and are not a tally of them.
    bool is_estimate;
    uint32_t observations; // of an estimate: how many events were really seen, if any, to make it
};
