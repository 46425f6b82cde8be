// A profile with no samples reads as good news. These add a comment where it is none, and fail with
// ERROR_UNSUPPORTED where no process was even looked at.
#pragma once

#include "http/request.h"
#include "profile/filter_miss.h"
#include "store/history.h"

// `miss` has been shown the window's samples.
bool emptiness_explain_live(const struct http_context *context, struct filter_miss *miss,
                            bool had_process, struct profile *profile, GError **error);
bool emptiness_explain_past(const struct http_context *context, const struct history_query *query,
                            struct profile *profile, GError **error);
