#include "profile/profile_type.h"

#include "error.h"

const struct profile_type profile_type_cpu = {
    .name = "cpu",
    .count = {"samples", "count"},
    .weight = {"cpu", "nanoseconds"},
};

static const struct profile_type *const types[] = {&profile_type_cpu};

const struct profile_type *profile_type_find(const char *name, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (g_ascii_strcasecmp(name, types[i]->name) == 0)
            return types[i];
        g_string_append_printf(choices, "%s%s", i > 0 ? ", " : "", types[i]->name);
    }
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "unknown profile type '%s'; the choices are: %s",
                name, choices->str);
    return NULL;
}
