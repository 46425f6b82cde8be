// The parts that the lines of all traces share. Each is worked out once, and is safe to print.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "cli/trace/queue.h"

#define TRACE_ORIGIN_HEADING "TIME            PID/TID         THREAD     "

struct frame_text {
    char *name;
    char *place;  // "file:line", or "" if it has none
    bool matches; // a pattern, if there are any
};

struct trace_text;

// `patterns` are regular expressions, or NULL. Fails with ERROR_USAGE.
struct trace_text *trace_text_new(char *const *patterns, GError **error);
void trace_text_free(struct trace_text *text);

bool trace_text_is_filtered(const struct trace_text *text);
// Valid until the next call.
const struct frame_text *trace_text_of_frame(struct trace_text *text, const struct frame *frame);
// The columns of TRACE_ORIGIN_HEADING.
void trace_text_append_origin(struct trace_text *text, const struct trace_event *event,
                              GString *lines);
// "4.1 us", "12.345 ms", "1.500 s".
void trace_text_append_duration(int64_t duration_ns, GString *lines);

typedef struct trace_text trace_text_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(trace_text_t, trace_text_free)
