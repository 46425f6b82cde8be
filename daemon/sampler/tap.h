// One kind of probe in one process: its attachment, its budget and its tracker.
#pragma once

#include "sampler/budget.h"
#include "sampler/trackers/tracker.h"
#include "source/attacher.h"

struct tap {
    struct attachment *attachment; // kept until it is gone, or its hits would count twice
    char *failure;
    int64_t retry_ns; // until when the last failure stands
    struct budget budget;
    const struct tracker_class *class;
    void *tracker; // from when it first opens until it is no longer wanted
    bool is_open;
    int64_t last_hit_ns;
    int64_t polled_ns;
    int64_t polled_cpu_ns;
};

// Attaches if it is not attached, and returns whether the probes are in place.
bool tap_attach(struct tap *tap, struct attacher *attacher, const struct feed *feed,
                enum probe_kind kind, int64_t now_ns);
// Returns whether the probes are gone.
bool tap_detach(struct tap *tap);

// `now` has the counters, the time and whether it is an edge. Opening polls by itself.
void tap_open(struct tap *tap, const struct tracker_class *class, const struct feed *feed,
              struct reading now, int64_t cpu_ns);
void tap_poll(struct tap *tap, const struct feed *feed, struct reading now, int64_t cpu_ns);
void tap_take(struct tap *tap, const struct feed *feed, const struct raw_event *event,
              const struct raw_sample *raw);
// Forgets all but the attachment and the budget.
void tap_reset(struct tap *tap);
