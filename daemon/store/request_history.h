// What history knows of requests and jobs.
#pragma once

#include "profile/request_log.h"
#include "store/history.h"

#define REQUEST_HISTORY_SLOW 200

struct request_query {
    struct time_range range;
    const struct label_filter *filter;
    struct filter_miss *miss; // may be NULL
    struct cancel cancel;
};

// Those that ended in the windows that touch the range, with a row for each service and endpoint.
// `covered` is all 0 if there were no such windows. It fails only if it is cancelled.
struct request_log *request_history_read(struct history *history, const struct request_query *query,
                                         struct time_range *covered, GError **error);
// For a profile of exactly that range, with that filter and that much time in it; 0 if unknown.
int64_t request_history_count(struct history *history, const struct request_query *query,
                              int64_t duration_ms);
// With its profile; NULL, and perhaps an error, if none is kept under that id.
struct slow_request *request_history_find(struct history *history, const char *id,
                                          struct cancel cancel, GError **error);
