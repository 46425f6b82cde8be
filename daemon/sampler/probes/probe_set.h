// One kind of probe in one process: its attachment, its budget and its tracker.
#pragma once

#include "kernel/attacher.h"
#include "sampler/probes/looks.h"
#include "sampler/probes/tracker.h"

struct probe_set {
    struct attachment *attachment; // kept until it is gone, or its hits would count twice
    char *failure;
    int64_t retry_ns; // until when the last failure stands
    struct budget budget;
    bool was_young; // the process, when that began
    struct looks looks;
    const struct tracker_class *class;
    void *tracker; // from when it first opens until it is no longer wanted
    bool is_open;
    int64_t last_hit_ns;
    int64_t polled_ns;
};

// Attaches if it is not attached, and returns whether the probes are in place.
bool probe_set_attach(struct probe_set *set, struct attacher *attacher, const struct feed *feed,
                      enum probe_kind kind, int64_t now_ns);
// Returns whether the probes are gone.
bool probe_set_detach(struct probe_set *set);

// `now` has the counters, the time and whether it is an edge. Opening polls by itself.
void probe_set_open(struct probe_set *set, const struct tracker_class *class,
                    const struct feed *feed, struct reading now);
void probe_set_poll(struct probe_set *set, const struct feed *feed, struct reading now);
void probe_set_take(struct probe_set *set, const struct feed *feed, const struct raw_event *event,
                    const struct raw_sample *raw);
bool probe_set_is_mid_event(const struct probe_set *set);
// Forgets all but the attachment.
void probe_set_reset(struct probe_set *set);
