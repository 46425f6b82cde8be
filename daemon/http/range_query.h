// The parameters of a route that reads history's records: a range, label filters, and one choice.
#pragma once

#include "http/past.h"

struct range_syntax {
    const char *choice;        // the name of its own parameter
    const char *const *labels; // those that it takes beside a process's; NULL-terminated
    int64_t default_last_ms;   // 0 if it takes no range
};

typedef struct range_query {
    struct past_query past;
    struct label_filter *filter;
    const char *choice; // borrowed; NULL if it was not given
} range_query_t;

// Fails with ERROR_USAGE. The query must be cleared either way.
bool range_query_parse(const struct request *request, const struct range_syntax *syntax,
                       struct range_query *query, GError **error);
void range_query_clear(struct range_query *query);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(range_query_t, range_query_clear)
