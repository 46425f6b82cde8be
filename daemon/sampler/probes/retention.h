// The type `retained`: those samples of allocations whose objects live on.
#pragma once

#include "sampler/probes/survivors.h"
#include "sampler/probes/tracker.h"

struct retention;

struct retention *retention_new(void);
void retention_free(struct retention *retention);

// Begins to follow the object of a hit, and returns a reference to it.
struct survivor *retention_follow(struct retention *retention, const struct held *held,
                                  const struct raw_event *event);
// Follows one object of a watched run (probes/cycles.h). A sample that is shared out to its stack
// has no object of its own, and takes on the fate of such a witness. `held` has its class.
void retention_add_witness(struct retention *retention, const struct held *held, uint32_t pool,
                           struct survivor *survivor, int64_t time_ns);
// One from the run nearest in time; NULL if there is none. It is borrowed.
struct survivor *retention_find_witness(const struct retention *retention, const struct held *held,
                                        uint32_t pool, int64_t time_ns);
// A sample of so many objects. It copies `held`.
void retention_add(struct retention *retention, const struct held *held, struct survivor *survivor,
                   int64_t time_ns, double objects);

// The kernel has seen a marking end.
void retention_hurry(struct retention *retention);
// Looks at the objects if that is due. Returns when it next is, or INT64_MAX.
int64_t retention_attend(struct retention *retention, const struct feed *feed, int64_t now_ns);
// Hands history what has become ripe.
void retention_report(struct retention *retention, const struct feed *feed, int64_t now_ns);
// Before windows end, a last look at every object.
void retention_measure(struct retention *retention, const struct feed *feed);
// Hands those windows what is left. It reads nothing of the process.
void retention_deliver(struct retention *retention, const struct feed *feed,
                       const GPtrArray *windows);
