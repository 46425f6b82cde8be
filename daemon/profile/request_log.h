// The requests and jobs of some time: sums for each endpoint, and the slowest few whole.
#pragma once

#include "profile/request.h"
#include "profile/thread_state.h"

#define REQUEST_LOG_ROWS        20000 // past these, one row takes all further endpoints
#define REQUEST_LOG_SLOW        96
#define REQUEST_LOG_SLOW_EACH   32 // of one endpoint
#define REQUEST_LOG_WAITS       8  // of one request
#define REQUEST_OTHER_ENDPOINTS "(others)"
#define THREAD_STATE_COUNT      (THREAD_BLOCKED + 1)

// A sum, and how many requests it is of.
struct request_sum {
    double amount;
    double count;
};

struct endpoint_row {
    const struct labels *labels;
    double count;
    bool is_uncounted; // some were not seen, so `count` is only the weight of the rest
    int64_t max_ns;
    struct request_sum time_ns;
    struct request_sum cpu_ns;
    struct request_sum waits;
    GArray *latencies; // profile/latencies.h
};

// What is listed of a slow request, which does not need its profile.
struct kept_request {
    struct slow_request *request; // its profile may be NULL
    int64_t states_ns[THREAD_STATE_COUNT];
    char *gvl_holder; // who held the GVL for most of its wait for that; may be NULL
};

struct request_log {
    int64_t duration_ms;
    GHashTable *rows;     // of struct endpoint_row, by their labels
    GPtrArray *slow;      // of struct kept_request
    bool lacks_processes; // some rows gave up the labels of theirs
};

struct request_log *request_log_new(void);
void request_log_free(struct request_log *log);

// A sample of `requests_type`.
void request_log_add(struct request_log *log, const struct sample *sample);
// Adds the amounts of `row` under these labels.
void request_log_add_row(struct request_log *log, const struct labels *labels,
                         const struct endpoint_row *row);
// Both copy what they are given. The first works the rest out from the request's profile.
void request_log_add_slow(struct request_log *log, struct slow_request *request);
void request_log_add_kept(struct request_log *log, const struct kept_request *kept);
void request_log_merge(struct request_log *log, const struct request_log *other);
// Leaves the slowest first, and `limit` at most. Each endpoint's slowest goes before any other's
// second, so that one that is always slow does not push out one that seldom is.
void request_log_trim_slow(struct request_log *log, guint limit, guint limit_each);

// What a filter on a profile's samples says of requests: it loses the labels that only samples
// have. NULL if it takes only a part of each request's process, as one on `thread` does.
struct label_filter *request_filter_of(const struct label_filter *filter);

// A new string that also says when it began, so that it can be found again.
char *slow_request_id(const struct slow_request *request);
// The Unix second in which the request with that id began; -1 if it is no id.
int64_t slow_request_id_start(const char *id);

typedef struct request_log request_log_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(request_log_t, request_log_free)
