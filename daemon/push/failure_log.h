// Tells of failed pushes in a few lines, however many there are.
#pragma once

#include "push/backlog.h"

// It starts as {0}.
struct failure_log {
    bool is_in_outage;
    int64_t rejections_quiet_until_ns;
    int64_t streams_quiet_until_ns;
};

// Call it before the backoffs have taken note of the attempt.
void failure_log_note(struct failure_log *log, const struct server_backoff *server,
                      const struct push_stream *stream, const struct push_attempt *attempt);
