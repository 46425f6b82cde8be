// The sampled pages of one process, each kept with its stack for as long as it stays resident.
#pragma once

#include "sampler/growth.h"
#include "sampler/target.h"

struct touched_pages;

struct touched_pages *touched_pages_new(pid_t pid, const struct frame *not_observed);
void touched_pages_free(struct touched_pages *pages);

// Takes `held`, the stack of a fault.
void touched_pages_add(struct touched_pages *pages, const struct raw_fault *fault,
                       struct held *held, int64_t time_ns);
void touched_pages_move(struct touched_pages *pages, const struct raw_fault *move);

struct page_check {
    const struct target *target;
    const struct labels *process;
    int64_t resident_bytes; // from before the latest drain; -1 if unknown
    int64_t now_ns;
    bool is_final; // for a window: every page is looked at, and the verdicts hold at once
};

// Forgets those that are gone, and accounts for growth that no fault explains.
void touched_pages_check(struct touched_pages *pages, const struct page_check *check);

// These read nothing of the process. The first hands history what has become ripe, and the second
// hands windows that end what is left.
void touched_pages_report(struct touched_pages *pages, const GPtrArray *subscriptions,
                          int64_t now_ns);
void touched_pages_deliver(struct touched_pages *pages, const GPtrArray *windows,
                           const struct labels *process, int64_t now_ns);
