// What a profile measures.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// Only an index: no order means anything.
enum profile_kind {
    PROFILE_CPU,
    PROFILE_WALL,
    PROFILE_GC,
    PROFILE_ALLOC,
    PROFILE_EXCEPTIONS,
    PROFILE_REQUIRE,
    PROFILE_CALLS,
    PROFILE_RSS,
    PROFILE_RETAINED,
    PROFILE_HEAP,
    PROFILE_TYPE_COUNT,
    PROFILE_FOREIGN, // read from another profiler's file
};

struct value_type {
    const char *name;
    const char *unit;
};

#define PROFILE_TYPE_MAX_LABELS 4

// All that the program knows of a type, outside the source that takes its samples.
struct profile_type {
    enum profile_kind kind;
    const char *name;
    const char *title;        // on the page
    const char *pushed_name;  // if the fleet's back ends know it by another
    const char *source;       // the name of a `struct source`; NULL for a reading
    struct value_type count;  // what a sample's `count` is
    struct value_type weight; // what its `weight` is; with no name, it equals the count
    const char *event;        // one of what it counts, for messages
    const char *if_empty;     // what it means if a Ruby gave none
    // Those that its samples have beyond a process's, a thread's and an endpoint's.
    const char *labels[PROFILE_TYPE_MAX_LABELS + 1];
    const char *breakdown; // the one of those that a summary opens with; may be NULL
    bool is_periodic;      // a count is of equal periods of time
    // It is time on a CPU: every Ruby gives it, none at all is an answer too, and it can go on into
    // machine code.
    bool is_cpu_time;
    bool slows_target;      // beyond any budget, so it is never on unless it was allowed
    bool counts_what_lasts; // its samples come at a window's end, or late (sampler/growth.h)
    // It is read from a process at one moment, and with a duration is the change between two.
    bool is_reading;
    // Other types have the same values, so a pprof file has this one's name as its period's type.
    bool is_named_by_period;
    // If a command that we launch gives it through the extension: the type that the source then
    // knows it as, and what other processes lack.
    const struct profile_type *with_extension;
    const char *caveat_if_attached;
};

extern const struct profile_type profile_types[PROFILE_TYPE_COUNT];
// No profile has this one: each call's entry and return, in order, for `trace calls`.
extern const struct profile_type call_steps_type;
// Nor this one: the end of each request or job (profile/request.h).
extern const struct profile_type requests_type;
// The `with_extension` of calls and of their steps.
extern const struct profile_type own_calls_type;
extern const struct profile_type own_call_steps_type;

// In any letter case. Fails with ERROR_USAGE.
const struct profile_type *profile_type_find(const char *name, GError **error);
// One of the above if it has these values; else a foreign type, which lasts for ever. `period` is
// the name of a pprof file's period type, or NULL.
const struct profile_type *profile_type_of_values(const struct value_type *count,
                                                  const struct value_type *weight,
                                                  const char *period);
// What a sample's weight is, also where that is its count.
const struct value_type *profile_type_measure(const struct profile_type *type);
// Whether the column of that name, in any letter case, is the count rather than the measure. Fails
// with ERROR_USAGE and the choices.
bool profile_type_find_column(const struct profile_type *type, const char *name, bool *is_count,
                              GError **error);
bool profile_type_is_time(const struct profile_type *type);
// A new string: "1.25 s", "30.3 ms", "1200", "3.1 MiB".
char *profile_type_amount(const struct profile_type *type, int64_t weight);
// The same with only the digits that a standard error of `error` supports.
char *profile_type_rounded_amount(const struct profile_type *type, int64_t weight, double error);
// A new string: "cpu, gc, ...".
char *profile_type_list_names(void);
// Whether samples of some type have this label, and no process does.
bool profile_types_have_label(const char *key);
// Whether each event has a duration of its own, so that counts alone would mislead.
bool profile_type_is_timed(const struct profile_type *type);
// A new string: "1 sample", "12 pauses (3.4 ms)".
char *profile_type_quantity(const struct profile_type *type, int64_t count, int64_t weight);
