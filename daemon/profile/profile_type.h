// What a profile measures.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

enum profile_kind {
    PROFILE_CPU,
    PROFILE_WALL,
    PROFILE_GC, // from here on, they come from probes
    PROFILE_ALLOC,
    PROFILE_EXCEPTIONS,
    PROFILE_REQUIRE,
    PROFILE_CALLS,
    PROFILE_TYPE_COUNT,
    // No profile's type: each call's entry and return, in order, from the same source as calls.
    PROFILE_FLOW = PROFILE_TYPE_COUNT,
    PROFILE_KIND_COUNT,
    PROFILE_FOREIGN, // read from another profiler's file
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
    const char *event;        // one of what it counts, for messages
    const char *if_empty;     // what it means if a Ruby gave none
};

// For whoever asks for the calls of a program that we did not launch.
#define PROFILE_CALLS_CAVEAT                                                                       \
    "only C methods show unless the program has a TracePoint on, because Ruby fires its probes "   \
    "for Ruby methods only while one is enabled; for a command that `record` or `trace` starts, "  \
    "rbloupe enables one"

extern const struct profile_type profile_types[PROFILE_TYPE_COUNT];

// In any letter case. Fails with ERROR_USAGE.
const struct profile_type *profile_type_find(const char *name, GError **error);
// One of the above if it has these values; else a foreign type, which lasts for ever.
const struct profile_type *profile_type_of_values(const struct value_type *count,
                                                  const struct value_type *weight);
// What a sample's weight is, also where that is its count.
const struct value_type *profile_type_measure(const struct profile_type *type);
// Whether the column of that name, in any letter case, is the count rather than the measure. Fails
// with ERROR_USAGE and the choices.
bool profile_type_find_column(const struct profile_type *type, const char *name, bool *is_count,
                              GError **error);
bool profile_type_is_time(const struct profile_type *type);
// A new string: "1.25 s", "30.3 ms", "1200", "3.1 MiB".
char *profile_type_amount(const struct profile_type *type, int64_t weight);
// A new string: "cpu, gc, ...".
char *profile_type_list_names(void);
// Whether a count is of equal periods of time.
bool profile_type_is_periodic(const struct profile_type *type);
// Whether each event has a duration of its own, so that counts alone would mislead.
bool profile_type_is_timed(const struct profile_type *type);
// A new string: "1 sample", "12 pauses (3.4 ms)".
char *profile_type_quantity(const struct profile_type *type, int64_t count, int64_t weight);
