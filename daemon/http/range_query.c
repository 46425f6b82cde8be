#include "http/range_query.h"

#include "base/error.h"
#include "base/parse.h"
#include "process/revision.h"

static const char *const range_names[] = {"last", "from", "to", NULL};
static const char *const label_names[] = {"pid",       "process", "ruby",      "jit",
                                          "service",   "version", "unit",      "container_id",
                                          "container", "pod",     "namespace", NULL};

static bool read_label(struct label_filter *filter, const struct parameter *given, GError **error)
{
    pid_t pid = 0;

    if (g_str_equal(given->name, "pid") && !parse_pid(given->value, &pid, error))
        return false;
    if (!*given->value) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "no value is given, and no label is empty");
        return false;
    }

    g_autofree char *value = pid ? g_strdup_printf("%d", pid)
                             : g_str_equal(given->name, "version")
                                 ? revision_parse(given->value, error)
                                 : g_strdup(given->value);
    if (value)
        label_filter_add(filter, given->name, value);
    return value != NULL;
}

static bool read_choice(struct range_query *query, const char *value, GError **error)
{
    if (query->choice)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "it is given more than once");
    else
        query->choice = value;
    return query->choice == value;
}

static bool read_parameter(struct range_query *query, const struct range_syntax *syntax,
                           const struct parameter *typed, GError **error)
{
    g_autofree char *name = g_ascii_strdown(typed->name, -1);
    const struct parameter given = {name, typed->value};
    bool is_read = false;

    if (syntax->default_last_ms && g_strv_contains(range_names, name)) {
        is_read = past_query_read(&query->past, &given, error);
    } else if (g_str_equal(name, syntax->choice)) {
        is_read = read_choice(query, given.value, error);
    } else if (g_strv_contains(label_names, name) || g_strv_contains(syntax->labels, name)) {
        is_read = read_label(query->filter, &given, error);
    } else {
        g_autofree char *labels = g_strjoinv(", ", (char **)label_names);
        g_autofree char *own = g_strjoinv(", ", (char **)syntax->labels);

        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "unknown parameter '%s'; the choices are: %s%s, %s%s%s", typed->name,
                    syntax->default_last_ms ? "last, from, to, " : "", syntax->choice, labels,
                    *own ? ", " : "", own);
        return false;
    }
    if (!is_read)
        g_prefix_error(error, "%s: ", name);
    return is_read;
}

bool range_query_parse(const struct request *request, const struct range_syntax *syntax,
                       struct range_query *query, GError **error)
{
    struct past_query *past = &query->past;

    *query = (struct range_query){.past = past_query_new(), .filter = label_filter_new()};
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (!read_parameter(query, syntax, &request->parameters[i], error))
            return false;
    }
    if (!syntax->default_last_ms)
        return true;
    if (past->last_ms < 0 && past->range.from_ms < 0 && past->range.to_ms < 0)
        past->last_ms = syntax->default_last_ms;
    return past_query_finish(past, error);
}

void range_query_clear(struct range_query *query)
{
    g_clear_pointer(&query->filter, label_filter_free);
}
