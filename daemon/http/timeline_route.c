#include "http/timeline_route.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "http/past.h"
#include "store/digest.h"

#define DEFAULT_LAST_MS 3600000

static bool read_query(const struct request *request, struct past_query *query, GError **error)
{
    static const char *const names[] = {"last", "from", "to", NULL};

    for (size_t i = 0; i < request->parameter_count; i++) {
        g_autofree char *name = g_ascii_strdown(request->parameters[i].name, -1);

        if (!g_strv_contains(names, name)) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                        "unknown parameter '%s'; the choices are: last, from, to",
                        request->parameters[i].name);
            return false;
        }
        if (!past_query_read(query, &(struct parameter){name, request->parameters[i].value},
                             error)) {
            g_prefix_error(error, "%s: ", name);
            return false;
        }
    }
    if (request->parameter_count == 0)
        query->last_ms = DEFAULT_LAST_MS;
    return past_query_finish(query, error);
}

static double in_seconds(int64_t ms)
{
    return (double)ms / 1000;
}

static json_t *describe_point(const struct history_point *point)
{
    json_t *services = json_object();

    for (guint i = 0; i < point->totals->len; i++) {
        const struct service_total *total = &g_array_index(point->totals, struct service_total, i);
        json_object_set_new(services, total->service,
                            json_real(in_seconds(total->weight / NS_PER_MS)));
    }
    return json_pack("{sf,sf,so}", "from", in_seconds(point->range.from_ms), "to",
                     in_seconds(point->range.to_ms), "cpu_seconds", services);
}

struct reply timeline_route(const struct request *request)
{
    struct past_query query = past_query_new();
    g_autoptr(GError) error = NULL;

    if (!read_query(request, &query, &error))
        return reply_text(HTTP_BAD_REQUEST, "%s", error->message);
    if (!past_check(request->context, &profile_types[PROFILE_CPU], &error))
        return reply_text(HTTP_UNPROCESSABLE, "%s", error->message);

    g_autoptr(GArray) points = history_timeline(request->context->history, query.range);
    json_t *windows = json_array();
    for (guint i = 0; i < points->len; i++)
        json_array_append_new(windows,
                              describe_point(&g_array_index(points, struct history_point, i)));
    return (struct reply){
        .status = HTTP_OK,
        .content_type = "application/json",
        .body = json_finish(json_pack("{sf,sf,so}", "from", in_seconds(query.range.from_ms), "to",
                                      in_seconds(MIN(query.range.to_ms, query.now_ms)), "windows",
                                      windows),
                            JSON_COMPACT),
    };
}
