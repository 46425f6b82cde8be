#include "http/timeline_route.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/parse.h"
#include "http/figure_timeline.h"
#include "store/digest.h"

#define DEFAULT_LAST_MS 3600000
#define CPU_FIGURE      "cpu"

static const char *const range_names[] = {"last", "from", "to", NULL};
static const char *const label_names[] = {"pid",  "process",      "ruby",      "jit", "service",
                                          "unit", "container_id", "container", "pod", "namespace",
                                          NULL};

struct timeline_query {
    struct past_query past;
    bool has_range;
    bool has_figure;
    enum figure figure; // FIGURE_COUNT for CPU time
    struct label_filter *filter;
};

static bool read_figure(struct timeline_query *query, const char *value, GError **error)
{
    g_autoptr(GString) choices = g_string_new(CPU_FIGURE);

    if (query->has_figure) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "it is given more than once");
        return false;
    }
    query->has_figure = true;
    query->figure = figure_find(value);
    if (query->figure < FIGURE_COUNT || g_ascii_strcasecmp(value, CPU_FIGURE) == 0)
        return true;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        g_string_append_printf(choices, ", %s", figure_types[figure].name);
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' is unknown; the choices are: %s", value,
                choices->str);
    return false;
}

static bool read_label(struct label_filter *filter, const struct parameter *given, GError **error)
{
    pid_t pid = 0;

    if (g_str_equal(given->name, "pid") && !parse_pid(given->value, &pid, error))
        return false;
    if (!*given->value) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "no value is given, and no label is empty");
        return false;
    }

    g_autofree char *value = pid ? g_strdup_printf("%d", pid) : g_strdup(given->value);
    label_filter_add(filter, given->name, value);
    return true;
}

static bool read_parameter(struct timeline_query *query, const struct parameter *typed,
                           GError **error)
{
    g_autofree char *name = g_ascii_strdown(typed->name, -1);
    const struct parameter given = {name, typed->value};
    bool is_read = false;

    if (g_strv_contains(range_names, name)) {
        query->has_range = true;
        is_read = past_query_read(&query->past, &given, error);
    } else if (g_str_equal(name, "figure")) {
        is_read = read_figure(query, given.value, error);
    } else if (g_strv_contains(label_names, name)) {
        is_read = read_label(query->filter, &given, error);
    } else {
        g_autofree char *labels = g_strjoinv(", ", (char **)label_names);

        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "unknown parameter '%s'; the choices are: last, from, to, figure, %s",
                    typed->name, labels);
        return false;
    }
    if (!is_read)
        g_prefix_error(error, "%s: ", name);
    return is_read;
}

static bool read_query(const struct request *request, struct timeline_query *query, GError **error)
{
    for (size_t i = 0; i < request->parameter_count; i++) {
        if (!read_parameter(query, &request->parameters[i], error))
            return false;
    }
    if (query->figure == FIGURE_COUNT && label_filter_count(query->filter)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "%s: the timeline of CPU time takes no filter; another figure does, such as "
                    "figure=resident",
                    label_filter_condition(query->filter, 0)->key);
        return false;
    }
    if (!query->has_range)
        query->past.last_ms = DEFAULT_LAST_MS;
    return past_query_finish(&query->past, error);
}

static json_t *describe_point(const struct history_point *point)
{
    json_t *services = json_object();

    for (guint i = 0; i < point->totals->len; i++) {
        const struct service_total *total = &g_array_index(point->totals, struct service_total, i);
        json_object_set_new(services, total->service,
                            json_real(past_seconds(total->weight / NS_PER_MS)));
    }
    return json_pack("{sf,sf,so}", "from", past_seconds(point->range.from_ms), "to",
                     past_seconds(point->range.to_ms), "cpu_seconds", services);
}

static json_t *make_cpu_timeline(struct history *history, struct time_range range)
{
    g_autoptr(GArray) points = history_timeline(history, range);
    json_t *windows = json_array();

    for (guint i = 0; i < points->len; i++)
        json_array_append_new(windows,
                              describe_point(&g_array_index(points, struct history_point, i)));
    return json_pack("{so}", "windows", windows);
}

struct reply timeline_route(const struct request *request)
{
    g_autoptr(label_filter_t) filter = label_filter_new();
    struct timeline_query query = {past_query_new(), .figure = FIGURE_COUNT, .filter = filter};
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;

    if (!read_query(request, &query, &error))
        return reply_text(HTTP_BAD_REQUEST, "%s", error->message);
    if (!past_check(request->context, &profile_types[PROFILE_CPU], &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    const struct time_range range = query.past.range;
    json_t *contents =
        query.figure == FIGURE_COUNT
            ? make_cpu_timeline(request->context->history, range)
            : figure_timeline_make(request, query.figure, filter, range, &claim, &error);
    if (!contents)
        return reply_error(error);

    json_t *timeline = json_pack("{sf,sf}", "from", past_seconds(range.from_ms), "to",
                                 past_seconds(MIN(range.to_ms, query.past.now_ms)));
    json_object_update_new(timeline, contents);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = "application/json",
        .body = json_finish(timeline, JSON_COMPACT),
    };
}
