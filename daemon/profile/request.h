// A request or a job, as the sampler hands it out once it has ended.
#pragma once

#include "profile/profile.h"

#define REQUEST_UNKNOWN (-1)

// The waits of one request on one peer, from one line.
struct request_wait {
    char *peer;  // "10.0.0.5:5432"; NULL for a wait on no descriptor, such as a sleep or a lock
    char *place; // "app/models/post.rb:12": the app's line nearest the leaf; NULL if unknown
    int64_t count;
    int64_t time_ns;
};

// One that lasted past --slow. Reference-counted, and never changed once it is handed out.
struct slow_request {
    uint32_t id;                 // drawn at random, and the same while it runs as afterwards
    const struct labels *labels; // its process's, with `endpoint` and `thread`
    int64_t start_ns;            // since the Unix epoch
    int64_t duration_ns;         // so far, if it still runs
    bool is_running;
    // The execution context of the fiber that serves it; 0 unless it runs and was seen to begin.
    uint64_t context;
    bool may_be_older; // it was under way when its process was first watched, and counts from then
    // Wall time from its start, in time order, with the labels `state` and `peer`. Its weights add
    // up to the duration.
    struct profile *profile;
    GArray *waits; // of struct request_wait, the longest first
};

// What a sample of `requests_type` has. The sample's labels are the process's with `endpoint`, and
// its time is the request's end.
struct request_end {
    // How many requests it stands for: 1 unless it was seen by chance. With `is_uncounted`, some of
    // that process's requests cannot be seen, and a sum would be too low.
    double count;
    bool is_uncounted;
    // Of this one. The last two may be REQUEST_UNKNOWN.
    int64_t duration_ns;
    int64_t cpu_ns;
    int64_t waits;             // times that it blocked, other than for the GVL
    struct slow_request *slow; // NULL unless it was
};

// With no labels, profile or waits yet.
struct slow_request *slow_request_new(void);
struct slow_request *slow_request_ref(struct slow_request *request);
void slow_request_unref(struct slow_request *request);

typedef struct slow_request slow_request_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(slow_request_t, slow_request_unref)
