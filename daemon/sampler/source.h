// A source takes the samples of some profile types: those whose descriptors name it. The sampler
// goes through all sources, and knows none.
//
// All but load() runs on the sampler's thread, under the rule of sampler/guarded_thread.h.
#pragma once

#include "sampler/subscriptions.h"
#include "sampler/targets.h"

// What sources work with. It lasts as long as they do.
struct source_context {
    struct kernel *kernel;
    struct targets *targets;
    const GPtrArray *subscriptions;
    const struct sampler_options *options;
    int64_t period_ns;
    struct sampler_totals *totals;
};

// One turn of the sampler's loop.
struct turn {
    // A source that reads counters moves this on to the instant of its reading.
    int64_t now_ns;
    // A window opens or closes, or the subscriptions have changed: all that happened up to `now_ns`
    // must be handed out.
    bool is_edge;
    bool wants_quick_news; // a source sets this if it must hear of a fork within milliseconds
};

// Those after `support` may be NULL.
struct source {
    const char *name;
    void *(*create)(const struct source_context *context);
    void (*destroy)(void *state);
    // Brings it in step with the subscriptions and the targets. Returns when it is next due, or
    // INT64_MAX.
    int64_t (*update)(void *state, struct turn *turn);
    // For a target that is profiled.
    struct type_support (*support)(const struct target *target, const struct profile_type *type);

    // Whatever is slow, on the thread that has just subscribed.
    void (*load)(void *state, const struct interest *interest);
    // Whether a window can open, with nothing still on its way into a process.
    bool (*is_ready)(const void *state);
    // Readable when an update is due early; may be -1.
    int (*fd)(const void *state);
    // Each sample of the timers.
    void (*take_tick)(void *state, struct target *target, const struct raw_sample *raw);
    // Events of its own since the start.
    uint64_t (*lost)(const void *state);
    // Before the workers start, which inherit what it sets.
    void (*prepare)(const struct sampler_options *options);
    // A subscription to one of its types ends, right after an edge: hands it what has lasted.
    void (*finish)(void *state, struct subscription *subscription);
    // Right after an edge: appends a `struct slow_request` for each that still runs.
    void (*list_slow_requests)(void *state, GPtrArray *requests);
};

#define MAX_SOURCES 8

// In the order of their updates, up to a NULL.
extern const struct source *const sources[MAX_SOURCES];

size_t source_index_of(const struct profile_type *type);
