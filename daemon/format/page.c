// What the web page reads. web/page/profile.js describes it.
#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "format/encoders.h"
#include "format/legend.h"
#include "format/numbering.h"
#include "profile/changes.h"
#include "profile/path_ends.h"

enum row_column {
    ROW_STACK,
    ROW_LABELS,
    ROW_NOW,
    ROW_BASE,
    ROW_ERROR,
};

static json_t *printable(const char *text)
{
    g_autofree char *shown = text_printable(text);

    return json_string(shown);
}

static json_t *describe_method(const struct function *function, GHashTable *path_ends)
{
    g_autofree char *gem = origin_gem(function);
    const int32_t line = function_line(function);

    return json_pack("{so,so,so,ss,so*,sb,so}", "name", printable(function->name), "file",
                     printable(function->file), "line",
                     line == FRAME_NO_LINE ? json_null() : json_integer(line), "origin",
                     legend[origin_of(function)].key, "gem", gem ? printable(gem) : NULL,
                     "hasLines", !origin_is_callers(function), "shortFile",
                     printable(path_ends_shortest(path_ends, function->file, 1)));
}

static json_t *describe_labels(const struct labels *labels)
{
    json_t *object = json_object();

    for (size_t i = 0; i < labels->count; i++) {
        g_autofree char *key = text_printable(labels->items[i].key);
        if (!g_str_equal(key, PROFILE_BASE_LABEL))
            json_object_set_new(object, key, printable(labels->items[i].value));
    }
    return object;
}

static void write_stacks(const struct profile *profile, const struct numbering *methods,
                         struct sink *sink)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    g_autofree const struct function **functions = methods_of_stacks(profile);

    g_string_append(sink->text, "\"stacks\":{\"parent\":[0");
    for (uint32_t id = 1; id < size && json_start_item(sink, id); id++)
        sink_append_integer(sink, stacks[id].parent);
    g_string_append(sink->text, "],\"method\":[-1");
    for (uint32_t id = 1; id < size && json_start_item(sink, id); id++)
        sink_append_integer(sink, numbering_place(methods, functions[id]));
    g_string_append(sink->text, "],\"line\":[null");
    for (uint32_t id = 1; id < size && json_start_item(sink, id); id++) {
        if (frame_line(stacks[id].frame) == FRAME_NO_LINE)
            g_string_append(sink->text, "null");
        else
            sink_append_integer(sink, stacks[id].frame->line);
    }
    g_string_append(sink->text, "]},");
}

static int64_t cell_of(const struct profile_row *row, enum row_column column,
                       const struct numbering *label_sets)
{
    struct amounts amounts = {0};

    if (column == ROW_STACK)
        return row->stack;
    if (column == ROW_LABELS)
        return numbering_place(label_sets, row->labels);
    amounts_add_row(&amounts, row);
    if (column == ROW_ERROR)
        return llround(sqrt(amounts.now_variance + amounts.base_variance));
    return column == ROW_NOW ? amounts.now : amounts.base;
}

static void write_rows(const struct profile *profile, const struct numbering *label_sets,
                       struct sink *sink)
{
    static const char *const names[] = {
        [ROW_STACK] = "stack", [ROW_LABELS] = "labels", [ROW_NOW] = "now",
        [ROW_BASE] = "base",   [ROW_ERROR] = "error",
    };

    g_string_append(sink->text, "\"rows\":{");
    for (size_t column = 0; column < G_N_ELEMENTS(names); column++) {
        json_start_item(sink, column);
        g_string_append_printf(sink->text, "\"%s\":[", names[column]);
        for (size_t i = 0; i < profile_row_count(profile) && json_start_item(sink, i); i++)
            sink_append_integer(sink, cell_of(profile_row(profile, i), column, label_sets));
        g_string_append_c(sink->text, ']');
    }
    g_string_append(sink->text, "},");
}

// Of one request's profile, which is short. Any other's may have a million.
static void write_events(const struct profile *profile, struct sink *sink)
{
    const GArray *events = profile_timeline(profile);

    if (!events || !events->len || !labels_find(profile_row(profile, 0)->labels, "request"))
        return;
    g_string_append(sink->text, "\"events\":[");
    for (guint i = 0; i < events->len && json_start_item(sink, i); i++) {
        const struct profile_event *event = &g_array_index(events, struct profile_event, i);

        json_write(sink,
                   json_pack("{sI,sI,sI}", "row", (json_int_t)event->row, "start",
                             (json_int_t)event->time_ns, "length", (json_int_t)event->weight),
                   JSON_COMPACT);
    }
    g_string_append(sink->text, "],");
}

static void write_methods(const GPtrArray *methods, struct sink *sink)
{
    g_autoptr(GHashTable) ends = path_ends_new();

    for (guint i = 0; i < methods->len; i++)
        path_ends_add(ends, ((const struct function *)methods->pdata[i])->file);
    g_string_append(sink->text, ",\"methods\":[");
    for (guint i = 0; i < methods->len && json_start_item(sink, i); i++)
        json_write(sink, describe_method(methods->pdata[i], ends), JSON_COMPACT);
    g_string_append_c(sink->text, ']');
}

static json_t *list_comments(const struct profile *profile)
{
    const GPtrArray *comments = profile_comments(profile);
    json_t *list = json_array();

    for (guint i = 0; i < comments->len; i++)
        json_array_append_new(list, printable(comments->pdata[i]));
    return list;
}

static json_t *list_origins(void)
{
    json_t *titles = json_object();

    for (size_t i = 0; i < G_N_ELEMENTS(legend); i++)
        json_object_set_new(titles, legend[i].key, json_string(legend[i].title));
    return titles;
}

static json_t *list_downloads(void)
{
    g_autofree char *joined = format_list_names();
    g_auto(GStrv) names = g_strsplit(joined, ", ", -1);
    json_t *extensions = json_object();

    for (char **name = names; *name; name++) {
        const struct format *format = format_find(*name, NULL);
        if (format->encode != page_write)
            json_object_set_new(extensions, *name, json_string(format->extensions[0]));
    }
    return extensions;
}

// Each is a method's index.
static json_t *list_causes(const struct profile *profile, const struct numbering *methods)
{
    g_autoptr(ranker_t) ranker = ranker_new(profile, RANK_BY_METHOD);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    const guint count = changes_put_causes_first(&ranking, ranker, profile);
    json_t *causes = json_array();

    for (guint i = 0; i < count; i++) {
        const struct rank *cause = &g_array_index(ranking.ranks, struct rank, i);

        for (guint j = 0; j < methods->items->len; j++) {
            const struct function *method = methods->items->pdata[j];

            if (method->name == cause->name && method->file == cause->file)
                json_array_append_new(causes, json_integer(j));
        }
    }
    return causes;
}

static json_t *describe_comparison(const struct profile *profile, const struct numbering *methods)
{
    const struct comparison_terms *terms = profile_terms(profile);
    // The base's extents were scaled with its amounts.
    const double base_ns = (double)profile_extent(profile, EXTENT_TIME, true) / terms->factor;

    return json_pack("{ss*,ss*,sf,sf,sf,so,sf}", "unit", terms->unit, "verdict", terms->verdict,
                     "factor", terms->factor, "divisor", terms->divisor, "noiseLimit",
                     amounts_noise_limit(methods->items->len), "causes",
                     list_causes(profile, methods), "baseDurationMs", base_ns / NS_PER_MS);
}

void page_write(const struct profile *profile, G_GNUC_UNUSED const struct format_options *options,
                struct sink *sink)
{
    const struct profile_header *header = profile_header(profile);
    g_autofree char *title = profile_describe(profile);
    g_auto(numbering_t) methods = numbering_of_pointers();
    g_auto(numbering_t) label_sets = numbering_of_pointers();

    g_string_append_c(sink->text, '{');
    write_stacks(profile, &methods, sink);
    write_rows(profile, &label_sets, sink);
    write_events(profile, sink);
    json_write(
        sink,
        json_pack("{so,so,so,sI,sI,so*,ss*,so,so,so}", "title", printable(title), "type",
                  printable(header->type->name), "unit",
                  printable(profile_type_measure(header->type)->unit), "startMs",
                  (json_int_t)(header->time_ns / NS_PER_MS), "durationMs",
                  (json_int_t)(header->duration_ns / NS_PER_MS), "comparison",
                  profile_is_comparison(profile) ? describe_comparison(profile, &methods) : NULL,
                  "breakdown", header->type->breakdown, "comments", list_comments(profile),
                  "origins", list_origins(), "downloads", list_downloads()),
        JSON_COMPACT | JSON_EMBED);
    write_methods(methods.items, sink);
    g_string_append(sink->text, ",\"labelSets\":[");
    for (guint i = 0; i < label_sets.items->len && json_start_item(sink, i); i++)
        json_write(sink, describe_labels(label_sets.items->pdata[i]), JSON_COMPACT);
    g_string_append(sink->text, "]}\n");
}
