// How one kind of trace reads: its events as lines of text.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "cli/trace/queue.h"
#include "cli/trace/text.h"
#include "profile/profile_type.h"

struct trace_view {
    const struct profile_type *events;
    const struct profile_type *type; // of the profiles that come from the same probes
    const char *heading;
    void *(*new_state)(void);
    // Appends the event's lines, unless `--match` hides it.
    void (*print)(void *state, struct trace_text *text, const struct trace_event *event,
                  GString *lines);
    // Appends the last lines. May be NULL.
    void (*conclude)(const void *state, GString *lines);
    void (*free_state)(void *state);
};

extern const struct trace_view trace_calls_view;
extern const struct trace_view trace_gc_view;
