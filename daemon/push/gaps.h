// The times whose windows have not been pushed, and are to be read from history.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// Since the epoch.
struct push_span {
    int64_t from_ms;
    int64_t to_ms;
};

// How much of a window that takes several requests is behind us.
struct push_position {
    uint32_t rows;
    uint32_t parts;
};

struct push_gap {
    struct push_span span;
    struct push_position done; // all 0 unless the span is one window
};

// Gaps are kept in a GArray of struct push_gap: in order, with those that meet joined.
GArray *push_gaps_new(void);
void push_gaps_add(GArray *gaps, struct push_gap gap);
// Returns how many windows' worth of time that took out.
int64_t push_gaps_remove(GArray *gaps, struct push_span span);
// The one that holds all of `span`, or NULL.
const struct push_gap *push_gaps_find(const GArray *gaps, struct push_span span);
