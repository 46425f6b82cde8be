// Runs one trace: decides when it ends, and says what is missing from it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/session/session.h"
#include "cli/trace/view.h"

struct tracing_options {
    const struct trace_view *view;
    struct trace_text *text;
    int64_t duration_ns; // or INT64_MAX
};

// Releases the session's command, and prints events until the duration is over, a signal asks us to
// stop, the reader leaves, or nothing is left to trace. Fails if no Ruby could be traced.
bool tracing_run(struct session *session, const struct tracing_options *options, GError **error);
