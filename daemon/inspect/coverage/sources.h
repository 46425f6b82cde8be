// The methods of a process as they stand in its source. Aliases, copies and mixins share one.
#pragma once

#include "inspect/coverage/scan.h"

// A name that a source is defined under.
struct source_name {
    uint64_t owner;
    uint64_t id;
    uint64_t serial; // of its definition, in the order in which the process made them
    uint32_t source; // an index
    bool is_alias;
};

struct source {
    uint64_t body;     // of its instruction sequence
    uint32_t entries;  // that are alive, and not mixed in
    bool was_cached;   // one of its entries was
    bool is_block;     // of define_method, which may serve many methods
    bool was_shared;   // its definition has had another entry
    bool has_own_name; // beside aliases
    bool is_public;    // under one of its names, as module_function's copy is
};

typedef struct sources {
    GArray *all;
    GArray *names;
} sources_t;

// It sorts the scan's entries.
struct sources sources_find(struct code_scan *scan, struct heap_reader *reader);
void sources_clear(struct sources *sources);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sources_t, sources_clear)
