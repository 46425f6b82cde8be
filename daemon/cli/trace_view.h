// How one kind of trace reads: its events as lines of text.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "cli/trace_queue.h"
#include "cli/trace_text.h"
#include "profile/profile_type.h"

struct trace_view {
    enum profile_kind kind;
    enum profile_kind type; // the profile type with the same source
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
