#include "profile/profile_type.h"

#include "error.h"

// clang-format off
const struct profile_type profile_types[PROFILE_TYPE_COUNT] = {
    {PROFILE_CPU,        "cpu",        {"samples", "count"},       {"cpu", "nanoseconds"}},
    {PROFILE_GC,         "gc",         {"pauses", "count"},        {"pause", "nanoseconds"}},
    {PROFILE_ALLOC,      "alloc",      {"alloc_objects", "count"}, {0}},
    {PROFILE_EXCEPTIONS, "exceptions", {"exceptions", "count"},    {0}},
    {PROFILE_REQUIRE,    "require",    {"loads", "count"},         {"wall", "nanoseconds"}},
    {PROFILE_CALLS,      "calls",      {"calls", "count"},         {0}},
};
// clang-format on

const struct profile_type *profile_type_find(const char *name, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);

    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++) {
        if (g_ascii_strcasecmp(name, profile_types[i].name) == 0)
            return &profile_types[i];
        g_string_append_printf(choices, "%s%s", i > 0 ? ", " : "", profile_types[i].name);
    }
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "unknown profile type '%s'; the choices are: %s",
                name, choices->str);
    return NULL;
}
