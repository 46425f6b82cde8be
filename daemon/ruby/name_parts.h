// The class names, paths and method names of one process, by address. Many methods share each, and
// reading them is most of the cost of naming a method.
//
// An address alone proves nothing, since the collector reuses it. But a method keeps its class, its
// path and its name alive. So what was read at an address holds for every method that points there
// and that existed at the time, which its serial number tells. Only a compaction, which is part of
// a major collection, can move them from under it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "ruby/vm.h"

// Starts zeroed.
struct name_parts {
    GHashTable *by_address;
    size_t bytes;
    uint64_t newest_serial;
    // The collector, at the last check:
    uint64_t counts[2];
    uint32_t flags;
};

// NULL if it is not known for the method with that serial number. `parts` may be NULL.
const char *name_parts_find(const struct name_parts *parts, uint64_t address, uint64_t serial);
// `text` has just been read, through the method with that serial number.
void name_parts_add(struct name_parts *parts, uint64_t address, uint64_t serial, const char *text);
void name_parts_clear(struct name_parts *parts);

enum parts_check {
    PARTS_STALE,   // what was found or added since the last check may be wrong
    PARTS_HOLD,    // but objects may have been freed meanwhile
    PARTS_AT_REST, // the collector has done nothing since the last check
};

enum parts_check name_parts_check(struct name_parts *parts, const struct ruby *ruby);
