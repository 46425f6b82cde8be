// Reads each process's coverage now and then, and joins it with the samples', by service. Safe on
// any thread but the sampler's.
#pragma once

#include "base/cancel.h"
#include "profile/coverage.h"
#include "profile/profile.h"
#include "sampler/sampler.h"

// Where the union is kept. Both are given a table of profile/service_coverage.h.
struct coverage_keeper {
    void (*load)(GHashTable *services, void *data);
    void (*save)(GHashTable *services, void *data);
    void *data;
};

struct coverage_watch;

// Without a keeper, it reads only when it is asked. The sampler must outlive it.
struct coverage_watch *coverage_watch_start(struct sampler *sampler,
                                            const struct coverage_keeper *keeper);
void coverage_watch_stop(struct coverage_watch *watch);

// It waits for nothing.
void coverage_watch_add_window(struct coverage_watch *watch, const struct profile *cpu);
// Reads the processes that the filter takes, for a few seconds at most. The result is the union of
// their services; with a filter on another label, only those readings. It fails if it is cancelled.
struct coverage *coverage_watch_report(struct coverage_watch *watch,
                                       const struct label_filter *filter, struct cancel cancel,
                                       GError **error);
// The CPU time of all readings so far.
int64_t coverage_watch_cpu_ns(struct coverage_watch *watch);
