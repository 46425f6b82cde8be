// The flow of one process's calls: pairs each return with its entry, on each fiber.
//
// Exceptions and `throw` end some calls without a probe. So each open call is kept with the place
// of its control frame, and any hit at or above that place shows that the call is over.
#pragma once

#include "profile/profile_type.h"
#include "profile/sample.h"

struct call_flow;

struct call_hit {
    const struct sample *sample; // the method, and a few of its callers
    uint64_t fiber;
    uint64_t frame; // the method's control frame; deeper calls lie lower
    bool is_entry;
    bool is_c;
};

// It hands the steps to those of `subscriptions` that have that type.
struct call_flow *call_flow_new(const GPtrArray *subscriptions, const struct profile_type *type);
void call_flow_free(struct call_flow *flow);
void call_flow_take(struct call_flow *flow, const struct call_hit *hit);
// Whether the fiber's innermost open call has that control frame.
bool call_flow_is_at(const struct call_flow *flow, uint64_t fiber, uint64_t frame);
