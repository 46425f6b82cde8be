// What the web page reads. web/page/profile.js describes it. Stacks and rows are written as
// columns, and not through jansson, which would take an object for each of millions of numbers.
#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "format/encoders.h"
#include "format/legend.h"
#include "profile/method_tree.h"
#include "profile/path_ends.h"

static json_t *printable(const char *text)
{
    g_autofree char *shown = text_printable(text);

    return json_string(shown);
}

static json_t *describe_method(const void *item)
{
    const struct function *function = item;
    g_autofree char *gem = origin_gem(function);
    const int32_t line = function_line(function);

    return json_pack("{so,so,so,ss,so*,sb}", "name", printable(function->name), "file",
                     printable(function->file), "line",
                     line == FRAME_NO_LINE ? json_null() : json_integer(line), "origin",
                     legend[origin_of(function)].key, "gem", gem ? printable(gem) : NULL,
                     "hasLines", !origin_is_callers(function));
}

static json_t *describe_labels(const void *item)
{
    const struct labels *labels = item;
    json_t *object = json_object();

    for (size_t i = 0; i < labels->count; i++) {
        g_autofree char *key = text_printable(labels->items[i].key);
        if (!g_str_equal(key, PROFILE_BASE_LABEL))
            json_object_set_new(object, key, printable(labels->items[i].value));
    }
    return object;
}

// The item's place in `list`, to which it is added if it is new.
static size_t index_of(const void *item, GHashTable *places, json_t *list,
                       json_t *(*describe)(const void *item))
{
    void *place = NULL;

    if (g_hash_table_lookup_extended(places, item, NULL, &place))
        return GPOINTER_TO_SIZE(place);
    g_hash_table_insert(places, (void *)item, GSIZE_TO_POINTER(json_array_size(list)));
    json_array_append_new(list, describe(item));
    return json_array_size(list) - 1;
}

static void append_cell(GString *column, int64_t value)
{
    g_string_append_printf(column, "%s%" PRId64, column->len ? "," : "", value);
}

static const char *file_at(const json_t *methods, size_t index)
{
    return json_string_value(json_object_get(json_array_get(methods, index), "file"));
}

static void add_short_files(json_t *methods)
{
    g_autoptr(GHashTable) ends = path_ends_new();

    for (size_t i = 0; i < json_array_size(methods); i++)
        path_ends_add(ends, file_at(methods, i));
    for (size_t i = 0; i < json_array_size(methods); i++)
        json_object_set_new(json_array_get(methods, i), "shortFile",
                            json_string(path_ends_shortest(ends, file_at(methods, i), 1)));
}

static void append_stacks(GString *text, const struct profile *profile, json_t *methods)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    g_autofree const struct function **functions = methods_of_stacks(profile);
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) parent = g_string_new("0");
    g_autoptr(GString) method = g_string_new("-1");
    g_autoptr(GString) line = g_string_new("null");

    for (uint32_t id = 1; id < stack_tree_size(profile_stacks(profile)); id++) {
        append_cell(parent, stacks[id].parent);
        append_cell(method, (int64_t)index_of(functions[id], places, methods, describe_method));
        if (frame_line(stacks[id].frame) == FRAME_NO_LINE)
            g_string_append(line, ",null");
        else
            append_cell(line, stacks[id].frame->line);
    }
    add_short_files(methods);
    g_string_append_printf(text, "\"stacks\":{\"parent\":[%s],\"method\":[%s],\"line\":[%s]},",
                           parent->str, method->str, line->str);
}

static void append_rows(GString *text, const struct profile *profile, json_t *label_sets)
{
    g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) stack = g_string_new(NULL);
    g_autoptr(GString) labels = g_string_new(NULL);
    g_autoptr(GString) now = g_string_new(NULL);
    g_autoptr(GString) base = g_string_new(NULL);
    g_autoptr(GString) error = g_string_new(NULL);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        struct amounts amounts = {0};

        amounts_add_row(&amounts, row);
        append_cell(stack, row->stack);
        append_cell(labels, (int64_t)index_of(row->labels, places, label_sets, describe_labels));
        append_cell(now, amounts.now);
        append_cell(base, amounts.base);
        append_cell(error, llround(sqrt(amounts.now_variance + amounts.base_variance)));
    }
    g_string_append_printf(text,
                           "\"rows\":{\"stack\":[%s],\"labels\":[%s],\"now\":[%s],\"base\":[%s],"
                           "\"error\":[%s]},",
                           stack->str, labels->str, now->str, base->str, error->str);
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
        if (format->encode != page_encode)
            json_object_set_new(extensions, *name, json_string(format->extensions[0]));
    }
    return extensions;
}

GBytes *page_encode(const struct profile *profile,
                    G_GNUC_UNUSED const struct format_options *options)
{
    const struct profile_header *header = profile_header(profile);
    g_autofree char *title = profile_describe(profile);
    json_t *methods = json_array();
    json_t *label_sets = json_array();
    GString *text = g_string_new("{");

    append_stacks(text, profile, methods);
    append_rows(text, profile, label_sets);

    g_autoptr(GBytes) rest =
        json_finish(json_pack("{so,so,so,sI,sb,so,so,so,so,so}", "title", printable(title), "type",
                              printable(header->type->name), "unit",
                              printable(profile_type_measure(header->type)->unit), "startMs",
                              (json_int_t)(header->time_ns / NS_PER_MS), "isComparison",
                              profile_is_comparison(profile), "comments", list_comments(profile),
                              "origins", list_origins(), "downloads", list_downloads(), "methods",
                              methods, "labelSets", label_sets),
                    JSON_COMPACT | JSON_EMBED);
    g_string_append_len(text, g_bytes_get_data(rest, NULL), (gssize)g_bytes_get_size(rest));
    return g_string_free_to_bytes(g_string_append(text, "}\n"));
}
