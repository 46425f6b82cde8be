#include "http/timeline_route.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "http/figure_timeline.h"
#include "http/range_query.h"
#include "store/deploys.h"
#include "store/digest.h"
#include "store/version_history.h"

#define DEFAULT_LAST_MS 3600000
#define CPU_FIGURE      "cpu"

// FIGURE_COUNT stands for CPU time.
static bool read_figure(const struct range_query *query, enum figure *chosen, GError **error)
{
    g_autoptr(GString) choices = g_string_new(CPU_FIGURE);

    *chosen = query->choice ? figure_find(query->choice) : FIGURE_COUNT;
    if (*chosen < FIGURE_COUNT)
        return true;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        g_string_append_printf(choices, ", %s", figure_types[figure].name);
    if (!query->choice || g_ascii_strcasecmp(query->choice, CPU_FIGURE) == 0)
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "figure: '%s' is unknown; the choices are: %s",
                query->choice, choices->str);
    return false;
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

static json_t *make_cpu_timeline(const struct request *request, const struct range_query *query,
                                 GError **error)
{
    g_autoptr(GArray) points = history_timeline(request->context->history, query->past.range,
                                                query->filter, request_cancel(request), error);

    if (!points)
        return NULL;

    json_t *windows = json_array();
    for (guint i = 0; i < points->len; i++)
        json_array_append_new(windows,
                              describe_point(&g_array_index(points, struct history_point, i)));
    return json_pack("{so}", "windows", windows);
}

// All of history is read, since the version before may have run long before the range.
static json_t *list_deploys(const struct request *request, const struct range_query *query,
                            GError **error)
{
    g_autoptr(version_log_t) log = version_history_read(request->context->history, ALL_OF_HISTORY,
                                                        NULL, request_cancel(request), error);

    if (!log)
        return NULL;

    g_autoptr(label_filter_t) filter = label_filter_select(query->filter, version_labels_include);
    g_autoptr(GArray) deploys = deploys_find(log, query->past.now_ms);
    json_t *list = json_array();

    for (guint i = 0; i < deploys->len; i++) {
        const struct deploy *deploy = &g_array_index(deploys, struct deploy, i);

        if (deploy->time_ms >= query->past.range.from_ms &&
            deploy->time_ms < query->past.range.to_ms &&
            label_filter_matches(filter, deploy->labels))
            json_array_append_new(list,
                                  json_pack("{sf,ss,ss,ss}", "time", past_seconds(deploy->time_ms),
                                            "service", labels_find(deploy->labels, "service"),
                                            "version", labels_find(deploy->labels, "version"),
                                            "previous", deploy->previous));
    }
    return list;
}

struct reply timeline_route(const struct request *request)
{
    const struct range_syntax syntax = {"figure", (const char *const[]){NULL}, DEFAULT_LAST_MS};
    g_auto(range_query_t) query = {0};
    enum figure figure;
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;

    if (!range_query_parse(request, &syntax, &query, &error) ||
        !read_figure(&query, &figure, &error))
        return reply_text(HTTP_BAD_REQUEST, "%s", error->message);
    if (!past_check(request->context, &profile_types[PROFILE_CPU], &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    const struct time_range range = query.past.range;
    json_t *contents = figure == FIGURE_COUNT ? make_cpu_timeline(request, &query, &error)
                                              : figure_timeline_make(request, figure, query.filter,
                                                                     range, &claim, &error);
    if (!contents ||
        json_object_set_new(contents, "deploys", list_deploys(request, &query, &error))) {
        json_decref(contents);
        return reply_error(error);
    }

    json_t *timeline = json_pack("{sf,sf}", "from", past_seconds(range.from_ms), "to",
                                 past_seconds(MIN(range.to_ms, query.past.now_ms)));
    json_object_update_new(timeline, contents);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = "application/json",
        .body = json_finish(timeline, JSON_COMPACT),
    };
}
