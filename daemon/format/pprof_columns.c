#include "format/pprof_columns.h"

#include <string.h>

#include "base/error.h"

#define MAX_LISTED 32

static int64_t nanoseconds_in(const char *unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    int64_t scale = 1;

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++, scale *= 1000) {
        if (g_str_equal(unit, units[i]))
            return scale;
    }
    return 0;
}

static struct value_type value_type_at(const struct pprof_message *message, size_t index)
{
    const Pprof__ValueType *type = pprof_message_profile(message)->sample_type[index];

    return (struct value_type){pprof_message_text(message, type->type),
                               pprof_message_text(message, type->unit)};
}

static struct pprof_columns columns_at(const struct pprof_message *message, size_t index)
{
    struct value_type weight = value_type_at(message, index);
    struct value_type count = {"samples", "count"};
    const int64_t scale = nanoseconds_in(weight.unit);
    struct pprof_columns columns = {
        .count = PPROF_NO_COLUMN, .weight = index, .scale = MAX(scale, 1), .lacks_counts = true};

    if (scale)
        weight.unit = "nanoseconds";
    if (g_str_equal(weight.unit, "count")) {
        columns.count = index;
        columns.lacks_counts = false;
        count = weight;
        weight = (struct value_type){0};
    } else if (index > 0 && g_str_equal(value_type_at(message, index - 1).unit, "count")) {
        columns.count = index - 1;
        columns.lacks_counts = g_str_equal(value_type_at(message, index - 1).name, PPROF_RECORDS);
        if (!columns.lacks_counts)
            count = value_type_at(message, index - 1);
    }
    const Pprof__ValueType *period = pprof_message_profile(message)->period_type;
    columns.type = profile_type_of_values(
        &count, &weight, period ? pprof_message_text(message, period->type) : NULL);
    return columns;
}

// The last of that name.
static size_t find_named(const struct pprof_message *message, const char *name)
{
    for (size_t i = pprof_message_profile(message)->n_sample_type; *name && i-- > 0;) {
        if (g_ascii_strcasecmp(value_type_at(message, i).name, name) == 0)
            return i;
    }
    return PPROF_NO_COLUMN;
}

// Other profilers also write `cpu-time` and `wall_time`.
static bool is_of_type(const struct pprof_columns *columns, const char *type)
{
    const char *name = columns->type->name;
    const size_t size = strlen(type);

    return g_ascii_strncasecmp(name, type, size) == 0 &&
           (!name[size] || (strchr("-_", name[size]) && g_str_equal(name + size + 1, "time")));
}

static size_t find_of_type(const struct pprof_message *message, const char *type)
{
    for (size_t i = 0; i < MIN(pprof_message_profile(message)->n_sample_type, MAX_LISTED); i++) {
        const struct pprof_columns columns = columns_at(message, i);
        if (is_of_type(&columns, type))
            return i;
    }
    return PPROF_NO_COLUMN;
}

static size_t find_usual(const struct pprof_message *message)
{
    const Pprof__Profile *profile = pprof_message_profile(message);
    const size_t named =
        find_named(message, pprof_message_text(message, profile->default_sample_type));

    return named == PPROF_NO_COLUMN ? profile->n_sample_type - 1 : named;
}

bool pprof_columns_choose(const struct pprof_message *message, const struct pprof_wanted *wanted,
                          struct pprof_columns *columns, GError **error)
{
    const size_t index = wanted->column ? find_named(message, wanted->column) : find_usual(message);
    g_autofree char *names = pprof_columns_list(message);

    if (index == PPROF_NO_COLUMN) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it has no column '%s'; its columns are: %s", wanted->column, names);
        return false;
    }
    *columns = columns_at(message, index);
    if (!wanted->type || is_of_type(columns, wanted->type))
        return true;

    const size_t typed = find_of_type(message, wanted->type);
    if (typed != PPROF_NO_COLUMN && !wanted->column) {
        *columns = columns_at(message, typed);
        return true;
    }
    if (typed != PPROF_NO_COLUMN && columns_at(message, typed).count == index)
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "its type is %s, not %s; its columns are: %s",
                columns->type->name, wanted->type, names);
    return false;
}

char *pprof_columns_list(const struct pprof_message *message)
{
    const size_t count = pprof_message_profile(message)->n_sample_type;
    GString *names = g_string_new(NULL);

    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", value_type_at(message, i).name);
    return g_string_free(g_string_append(names, count > MAX_LISTED ? ", ..." : ""), FALSE);
}
