// What `snapshot --locals` adds to a thread's frames.
#pragma once

#include "inspect/threads/snapshot.h"
#include "ruby/heap/values.h"

// All are printable text.
struct frame_values {
    char *self;
    GPtrArray *names;
    GPtrArray *texts; // one for each name
};

// An array with a struct frame_values for each frame, or NULL for one that runs or has returned.
// Their size is taken from `*bytes_left`, and once that is used up the rest are NULL too.
GPtrArray *frame_values_read(struct ruby_values *values, const struct thread_snapshot *thread,
                             int64_t *bytes_left);
