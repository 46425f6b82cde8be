#include "profile/profile_type.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/error.h"
#include "profile/precision.h"

// clang-format off
const struct profile_type profile_types[PROFILE_TYPE_COUNT] = {
    [PROFILE_CPU] = {
        PROFILE_CPU, "cpu", "CPU", .pushed_name = "process_cpu", .source = "cpu",
        .count = {"samples", "count"}, .weight = {"cpu", "nanoseconds"}, .event = "sample",
        .if_empty = "Ruby was idle, or ran too briefly; only time on a CPU is sampled",
        .labels = {"mode"}, .is_periodic = true, .is_cpu_time = true,
    },
    [PROFILE_WALL] = {
        PROFILE_WALL, "wall", "Wall time", .source = "wall",
        .count = {"samples", "count"}, .weight = {"wall", "nanoseconds"}, .event = "sample",
        .if_empty = "Ruby ran too briefly",
        .labels = {"state", "gvl_holder", "peer"}, .breakdown = "state", .is_periodic = true,
    },
    [PROFILE_GC] = {
        PROFILE_GC, "gc", "GC pauses", .source = "probes",
        .count = {"pauses", "count"}, .weight = {"pause", "nanoseconds"}, .event = "pause",
        .if_empty = "the garbage collector was not seen to run",
        .labels = {"phase", "kind", "reason"}, .breakdown = "reason",
    },
    [PROFILE_ALLOC] = {
        PROFILE_ALLOC, "alloc", "Allocations", .source = "probes",
        .count = {"alloc_objects", "count"}, .event = "allocation",
        .if_empty = "Ruby allocated nothing, or too little to be sampled",
        .labels = {"class"}, .breakdown = "class",
    },
    [PROFILE_EXCEPTIONS] = {
        PROFILE_EXCEPTIONS, "exceptions", "Exceptions", .source = "probes",
        .count = {"exceptions", "count"}, .event = "exception",
        .if_empty = "no exception was raised while the probes were on",
        .labels = {"class"}, .breakdown = "class",
    },
    [PROFILE_REQUIRE] = {
        PROFILE_REQUIRE, "require", "Requires", .source = "probes",
        .count = {"loads", "count"}, .weight = {"wall", "nanoseconds"}, .event = "load",
        .if_empty = "no file was required while the probes were on; most are at a program's start",
        .labels = {"feature"},
    },
    [PROFILE_CALLS] = {
        PROFILE_CALLS, "calls", "Calls", .source = "probes",
        .count = {"calls", "count"}, .event = "call",
        .if_empty = "no method was seen to be called",
        .slows_target = true, .with_extension = &own_calls_type,
        .caveat_if_attached =
            "only C methods show unless the program has a TracePoint on, because Ruby fires its "
            "probes for Ruby methods only while one is enabled; a command that `record` or "
            "`trace` starts shows all",
    },
    [PROFILE_RSS] = {
        PROFILE_RSS, "rss", "Resident growth", .source = "faults",
        .count = {"faults", "count"}, .weight = {"resident", "bytes"}, .event = "fault",
        .if_empty = "no memory became resident and stayed so, or too little to be sampled",
        .labels = {"cause"}, .breakdown = "cause", .counts_what_lasts = true,
    },
    [PROFILE_RETAINED] = {
        PROFILE_RETAINED, "retained", "Retained objects", .source = "probes",
        .count = {"inuse_objects", "count"}, .weight = {"inuse_space", "bytes"}, .event = "object",
        .if_empty = "no sampled object outlived a collection; a longer window sees slower leaks",
        .labels = {"class"}, .breakdown = "class",
        .counts_what_lasts = true, .is_named_by_period = true,
    },
    [PROFILE_HEAP] = {
        PROFILE_HEAP, "heap", "Heap",
        .count = {"inuse_objects", "count"}, .weight = {"inuse_space", "bytes"}, .event = "object",
        .if_empty = "nothing in the heap changed",
        .labels = {"class"}, .breakdown = "class", .is_reading = true, .is_named_by_period = true,
    },
};

const struct profile_type call_steps_type = {
    PROFILE_CALLS, "calls", .source = "probes", .with_extension = &own_call_steps_type,
};
const struct profile_type requests_type = {PROFILE_FOREIGN, "requests", .source = "requests"};
const struct profile_type own_calls_type = {PROFILE_CALLS, "calls", .source = "extension"};
const struct profile_type own_call_steps_type = {PROFILE_CALLS, "calls", .source = "extension"};
// clang-format on

const struct profile_type *profile_type_find(const char *name, GError **error)
{
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        if (g_ascii_strcasecmp(name, profile_types[i].name) == 0)
            return &profile_types[i];
    }

    g_autofree char *choices = profile_type_list_names();
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "unknown profile type '%s'; the choices are: %s",
                name, choices);
    return NULL;
}

static bool same_values(const struct value_type *a, const struct value_type *b)
{
    return g_strcmp0(a->name, b->name) == 0 && g_strcmp0(a->unit, b->unit) == 0;
}

static struct value_type lasting(const struct value_type *type)
{
    g_autofree char *name = type->name ? g_utf8_make_valid(type->name, -1) : NULL;
    g_autofree char *unit = type->unit ? g_utf8_make_valid(type->unit, -1) : NULL;

    return (struct value_type){g_intern_string(name), g_intern_string(unit)};
}

const struct profile_type *profile_type_of_values(const struct value_type *count,
                                                  const struct value_type *weight,
                                                  const char *period)
{
    static GMutex lock;
    static GSList *foreign;

    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        if (same_values(count, &profile_types[i].count) &&
            same_values(weight, &profile_types[i].weight) &&
            (!profile_types[i].is_named_by_period || g_strcmp0(period, profile_types[i].name) == 0))
            return &profile_types[i];
    }

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    struct profile_type wanted = {.kind = PROFILE_FOREIGN,
                                  .count = lasting(count),
                                  .weight = lasting(weight),
                                  .event = g_str_has_suffix(count->name, "_objects") ? "object"
                                                                                     : "sample"};
    for (const GSList *link = foreign; link; link = link->next) {
        const struct profile_type *type = link->data;
        if (same_values(&wanted.count, &type->count) && same_values(&wanted.weight, &type->weight))
            return type;
    }
    wanted.name = profile_type_measure(&wanted)->name;
    foreign = g_slist_prepend(foreign, g_memdup2(&wanted, sizeof(wanted)));
    return foreign->data;
}

const struct value_type *profile_type_measure(const struct profile_type *type)
{
    return type->weight.name ? &type->weight : &type->count;
}

bool profile_type_find_column(const struct profile_type *type, const char *name, bool *is_count,
                              GError **error)
{
    const char *weight = type->weight.name;

    *is_count = weight && g_ascii_strcasecmp(name, type->count.name) == 0;
    if (*is_count || g_ascii_strcasecmp(name, profile_type_measure(type)->name) == 0)
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                "type %s has no column '%s'; the choices are: %s%s%s", type->name, name,
                type->count.name, weight ? ", " : "", weight ? weight : "");
    return false;
}

bool profile_type_is_time(const struct profile_type *type)
{
    return g_str_equal(profile_type_measure(type)->unit, "nanoseconds");
}

static char *in_unit(int64_t weight, double error, double unit, int decimals, const char *suffix)
{
    g_autofree char *number = precision_format((double)weight / unit, error / unit, decimals);

    return g_strconcat(number, suffix, NULL);
}

char *profile_type_rounded_amount(const struct profile_type *type, int64_t weight, double error)
{
    const double size = fabs((double)weight);

    if (g_str_equal(profile_type_measure(type)->unit, "bytes") && weight != 0) {
        if (size < 0x1p10)
            return in_unit(weight, error, 1, 0, " B");
        return size < 0x1p20 ? in_unit(weight, error, 0x1p10, 1, " KiB")
                             : in_unit(weight, error, 0x1p20, 1, " MiB");
    }
    // A double would lose the last digits of a large exact count.
    if (!profile_type_is_time(type) || weight == 0)
        return error > 0 ? in_unit(weight, error, 1, 0, "") : g_strdup_printf("%" PRId64, weight);
    if (size >= NS_PER_SECOND)
        return in_unit(weight, error, NS_PER_SECOND, 2, " s");
    return in_unit(weight, error, NS_PER_MS, size >= NS_PER_MS ? 1 : 3, " ms");
}

char *profile_type_amount(const struct profile_type *type, int64_t weight)
{
    return profile_type_rounded_amount(type, weight, 0);
}

char *profile_type_list_names(void)
{
    GString *names = g_string_new(NULL);

    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", profile_types[i].name);
    return g_string_free(names, FALSE);
}

bool profile_types_have_label(const char *key)
{
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        if (g_strv_contains(profile_types[i].labels, key))
            return true;
    }
    return g_str_equal(key, "thread") || g_str_equal(key, "endpoint");
}

bool profile_type_is_timed(const struct profile_type *type)
{
    return profile_type_is_time(type) && !type->is_periodic;
}

char *profile_type_quantity(const struct profile_type *type, int64_t count, int64_t weight)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRId64 " %s%s", count, type->event, count == 1 ? "" : "s");
    if (profile_type_is_timed(type))
        g_string_append_printf(text, " (%.1f ms)", (double)weight / NS_PER_MS);
    if (g_str_equal(profile_type_measure(type)->unit, "bytes")) {
        g_autofree char *amount = profile_type_amount(type, weight);

        g_string_append_printf(text, " (%s)", amount);
    }
    return g_string_free(text, FALSE);
}
