// What a profile measures.
#pragma once

#include <glib.h>

struct value_type {
    const char *name;
    const char *unit;
};

struct profile_type {
    const char *name;
    struct value_type count;  // what a sample's `count` is
    struct value_type weight; // what its `weight` and the profile's period are
};

extern const struct profile_type profile_type_cpu;

// In any letter case. Fails with ERROR_USAGE.
const struct profile_type *profile_type_find(const char *name, GError **error);
