// The parameters that ask for a range of the past, and the profiles that answer them.
#pragma once

#include "http/request.h"
#include "store/history.h"

// Since the epoch; each is -1 until it is given.
struct past_query {
    int64_t now_ms;
    int64_t last_ms;
    struct time_range range;
    struct time_range base;
};

struct past_query past_query_new(void);
// For last, from, to, base_from and base_to, in lower case.
bool past_query_read(struct past_query *query, const struct parameter *given, GError **error);
// Fills in what was left out, and fails if the parts do not go together.
bool past_query_finish(struct past_query *query, GError **error);
bool past_has_range(const struct past_query *query);
bool past_has_base(const struct past_query *query);

static inline double past_seconds(int64_t ms)
{
    return (double)ms / 1000;
}

// Fails if the daemon keeps no history of that type.
bool past_check(const struct http_context *context, const struct profile_type *type,
                GError **error);
// It says in comments what it really covers. Without `live`, `*range` becomes a new string with the
// same, or NULL. It ends early, as history_read() may, if the client leaves or the server stops.
struct profile *past_read(const struct request *request, struct history_query query, char **range,
                          GError **error);
