// Takes the runs of allocations that probes/cycles.h learns from.
//
// Each allocation of a run costs the target a trap, so there are few, and only while one stack is
// sampled again and again. It must begin while that loop still runs, so the kernel is asked to wake
// the daemon at a sample that is drawn beforehand.
#pragma once

#include "sampler/probes/cycles.h"
#include "sampler/probes/retention.h"

#define ALLOC_WATCH_LATEST 32

// Starts zeroed.
struct alloc_watch {
    struct cycles cycles;
    uint32_t latest[ALLOC_WATCH_LATEST]; // the keys of those samples
    uint32_t sample_count;
    int64_t paid_ns; // until when the runs so far are paid for
    int64_t long_run_due_ns;
    uint32_t next_length; // 0 for the usual

    // The run that is under way:
    GPtrArray *run; // NULL if there is none
    uint32_t pool;
    uint32_t hits_left;
    uint64_t fresh; // its last object, which has no class yet
    struct held *waiting;
    int64_t began_ns;
    struct survivor *survivor; // that last object, if objects are followed
};

// `held` has no class yet.
void alloc_watch_note_sample(struct alloc_watch *watch, const struct feed *feed,
                             const struct raw_event *event, const struct held *held);
// `retention` may be NULL.
void alloc_watch_take(struct alloc_watch *watch, const struct feed *feed,
                      struct retention *retention, const struct raw_event *event,
                      const struct raw_sample *raw);
void alloc_watch_poll(struct alloc_watch *watch, const struct feed *feed,
                      const struct reading *reading);
void alloc_watch_clear(struct alloc_watch *watch);
