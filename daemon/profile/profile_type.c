#include "profile/profile_type.h"

#include <inttypes.h>

#include "clock.h"
#include "error.h"

// clang-format off
const struct profile_type profile_types[PROFILE_TYPE_COUNT] = {
    {PROFILE_CPU,        "cpu",        {"samples", "count"},       {"cpu", "nanoseconds"},
     "sample",     "Ruby was idle, or ran too briefly; only time on a CPU is sampled"},
    {PROFILE_WALL,       "wall",       {"samples", "count"},       {"wall", "nanoseconds"},
     "sample",     "Ruby ran too briefly"},
    {PROFILE_GC,         "gc",         {"pauses", "count"},        {"pause", "nanoseconds"},
     "pause",      "the garbage collector was not seen to run"},
    {PROFILE_ALLOC,      "alloc",      {"alloc_objects", "count"}, {0},
     "allocation", "Ruby allocated nothing, or too little to be sampled"},
    {PROFILE_EXCEPTIONS, "exceptions", {"exceptions", "count"},    {0},
     "exception",  "no exception was raised while the probes were on"},
    {PROFILE_REQUIRE,    "require",    {"loads", "count"},         {"wall", "nanoseconds"},
     "load",       "no file was required while the probes were on; most are at a program's start"},
    {PROFILE_CALLS,      "calls",      {"calls", "count"},         {0},
     "call",       "no method that fires a probe was called"},
};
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

char *profile_type_list_names(void)
{
    GString *names = g_string_new(NULL);

    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", profile_types[i].name);
    return g_string_free(names, FALSE);
}

bool profile_type_is_periodic(const struct profile_type *type)
{
    return type->kind == PROFILE_CPU || type->kind == PROFILE_WALL;
}

bool profile_type_is_timed(const struct profile_type *type)
{
    return type->weight.name && !profile_type_is_periodic(type);
}

char *profile_type_quantity(const struct profile_type *type, int64_t count, int64_t weight)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%" PRId64 " %s%s", count, type->event, count == 1 ? "" : "s");
    if (profile_type_is_timed(type))
        g_string_append_printf(text, " (%.1f ms)", (double)weight / NS_PER_MS);
    return g_string_free(text, FALSE);
}
