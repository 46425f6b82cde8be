#include "http/figure_timeline.h"

#include <stdlib.h>

#include "profile/figure_lines.h"

// What a window takes in the reply, with a value in every line, as objects and as text.
#define BYTES_A_WINDOW (1024 + 2 * FIGURE_LINES_SHOWN * 64)
#define CLAIM_STEP     (1 << 20)

struct gathering {
    const struct request *request;
    enum figure figure;
    const struct label_filter *filter;
    struct memory_claim *claim;
    struct figure_lines *lines;
    json_t *windows;
};

static void start(void *data)
{
    struct gathering *gathering = data;

    figure_lines_free(gathering->lines);
    gathering->lines = figure_lines_new(gathering->figure, gathering->filter);
    json_array_clear(gathering->windows);
}

static bool take(void *data, struct time_range range, const void *record, GError **error)
{
    struct gathering *gathering = data;
    const struct figures *figures = record;

    figure_lines_add(gathering->lines, figures);
    json_array_append_new(gathering->windows,
                          json_pack("{sf,sf,sf}", "from", past_seconds(range.from_ms), "to",
                                    past_seconds(range.to_ms), "seconds",
                                    past_seconds(figures->duration_ms)));

    const int64_t used = (int64_t)figure_lines_memory(gathering->lines);
    const int64_t ahead = (int64_t)json_array_size(gathering->windows) * BYTES_A_WINDOW;
    return used + ahead <= gathering->claim->bytes ||
           request_claim_memory(gathering->request, gathering->claim, used, ahead + CLAIM_STEP,
                                error);
}

static json_t *describe_line(const struct figure_line *line, size_t window_count)
{
    json_t *object = json_object();
    json_t *values = json_array();

    for (size_t i = 0; i < line->labels->count; i++) {
        const struct label *label = &line->labels->items[i];

        json_object_set_new(object, label->key,
                            g_str_equal(label->key, "pid")
                                ? json_integer(strtol(label->value, NULL, 10))
                                : json_string(label->value));
    }
    for (size_t i = 0; i < window_count; i++)
        json_array_append_new(values, json_null());
    for (guint i = 0; i < line->points->len; i++) {
        const struct figure_point *point = &g_array_index(line->points, struct figure_point, i);

        json_array_set_new(values, point->window, json_integer(point->amount));
    }
    json_object_set_new(object, "values", values);
    return object;
}

static json_t *describe_lines(const GPtrArray *lines, size_t window_count)
{
    json_t *list = json_array();

    for (guint i = 0; i < lines->len; i++)
        json_array_append_new(list, describe_line(lines->pdata[i], window_count));
    return list;
}

static json_t *describe(const struct gathering *gathering)
{
    const struct figure_type *type = &figure_types[gathering->figure];
    const struct figure_choice services = figure_lines_of_services(gathering->lines);
    const struct figure_choice processes = figure_lines_of_processes(gathering->lines);
    const size_t count = json_array_size(gathering->windows);
    json_t *timeline =
        json_pack("{ss,ss,sb,sO,so,sI,so,sI}", "figure", type->name, "unit", type->unit, "is_total",
                  type->is_total, "windows", gathering->windows, "services",
                  describe_lines(services.lines, count), "service_count",
                  (json_int_t)services.count, "processes", describe_lines(processes.lines, count),
                  "process_count", (json_int_t)processes.count);

    g_ptr_array_unref(services.lines);
    g_ptr_array_unref(processes.lines);
    return timeline;
}

json_t *figure_timeline_make(const struct request *request, enum figure figure,
                             const struct label_filter *filter, struct time_range range,
                             struct memory_claim *claim, GError **error)
{
    struct gathering gathering = {request, figure, filter, claim, .windows = json_array()};
    const struct record_visitor visitor = {start, take, &gathering, .wants_finest = true,
                                           .cancel = request_cancel(request)};
    json_t *timeline =
        history_visit_records(request->context->history, RECORD_FIGURES, range, &visitor, error)
            ? describe(&gathering)
            : NULL;

    figure_lines_free(gathering.lines);
    json_decref(gathering.windows);
    return timeline;
}
