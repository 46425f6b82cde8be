// One request or job, from its beginning until it is handed out.
#pragma once

#include "sampler/requests/counting.h"
#include "sampler/requests/sleepers.h"
#include "sampler/requests/timeline.h"
#include "sampler/requests/waits.h"

struct open_request {
    uint32_t id; // 0 until it proves slow
    uint32_t pid;
    uint32_t tid;
    const struct labels *labels;
    uint8_t level;        // whose frame lasts as long as it does
    uint8_t naming_level; // the innermost that has changed its endpoint
    bool has_final_name;
    bool may_be_older;        // as in struct slow_request
    struct sighting sighting; // of the naming level, once that has ended
    bool has_sighting;
    int64_t cpu_ns; // may be REQUEST_UNKNOWN
    struct timeline *timeline;
    struct waits *waits;
};

struct open_request *open_request_new(const struct request_event *begin, uint8_t level,
                                      const struct labels *labels, int64_t period_ns);
// It counts from now, and has no level until the kernel gives it one.
struct open_request *open_request_of_sleeper(const struct sleeper *sleeper, pid_t pid,
                                             int64_t period_ns);
// NULL-safe.
void open_request_free(struct open_request *request);

void open_request_advance(struct open_request *request, int64_t to_ns,
                          const struct gvl_holders *holders);
// For a pause, a resumption or an exchange. `stack` may be NULL.
void open_request_follow(struct open_request *request, const struct request_event *event,
                         struct pooled_stack *stack, const struct gvl_holders *holders);
// For an end that takes in its own level or its naming level.
void open_request_note_end(struct open_request *request, const struct request_event *end);
// Its timeline must be settled.
struct slow_request *open_request_describe(struct open_request *request, bool is_running);
