#include "http/timeline_route.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "http/figure_timeline.h"
#include "http/range_query.h"
#include "store/digest.h"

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
    if (query->choice && g_ascii_strcasecmp(query->choice, CPU_FIGURE) != 0)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "figure: '%s' is unknown; the choices are: %s", query->choice, choices->str);
    else if (label_filter_count(query->filter))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "%s: the timeline of CPU time takes no filter; another figure does, such as "
                    "figure=resident",
                    label_filter_condition(query->filter, 0)->key);
    else
        return true;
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
    json_t *contents = figure == FIGURE_COUNT ? make_cpu_timeline(request->context->history, range)
                                              : figure_timeline_make(request, figure, query.filter,
                                                                     range, &claim, &error);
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
