// What a profile measures.
#pragma once

#include <glib.h>

enum profile_kind {
    PROFILE_CPU,
    PROFILE_GC,
    PROFILE_ALLOC,
    PROFILE_EXCEPTIONS,
    PROFILE_REQUIRE,
    PROFILE_CALLS,
    PROFILE_TYPE_COUNT,
    // No profile's type: each call's entry and return, in order, from the same source as calls.
    PROFILE_FLOW = PROFILE_TYPE_COUNT,
    PROFILE_KIND_COUNT,
};

struct value_type {
    const char *name;
    const char *unit;
};

struct profile_type {
    enum profile_kind kind;
    const char *name;
    struct value_type count;  // what a sample's `count` is
    struct value_type weight; // what its `weight` is; with no name, it equals the count
};

extern const struct profile_type profile_types[PROFILE_TYPE_COUNT];

// In any letter case. Fails with ERROR_USAGE.
const struct profile_type *profile_type_find(const char *name, GError **error);
