#include "format/firefox_tables.h"

#include "profile/origin.h"

// Each hash table gives an index plus one.
struct firefox_tables {
    const struct stack_node *nodes;
    const struct function *const *methods;
    json_t *strings;
    json_t *functions;
    json_t *frames;
    json_t *stacks;
    GHashTable *by_text;
    GHashTable *by_method;
    GHashTable *by_frame;
    GHashTable *by_stack;
};

json_t *firefox_table_add(json_t *thread, const char *name, const char *const *columns)
{
    json_t *table = json_object();

    for (; *columns; columns++)
        json_object_set_new(table, *columns, json_array());
    json_object_set_new(table, "length", json_integer(0));
    json_object_set_new(thread, name, table);
    return table;
}

json_int_t firefox_table_append(json_t *table, json_t *values)
{
    json_t *length = json_object_get(table, "length");
    void *column = json_object_iter(table);

    for (size_t i = 0; i < json_array_size(values); i++) {
        json_array_append(json_object_iter_value(column), json_array_get(values, i));
        column = json_object_iter_next(table, column);
    }
    json_decref(values);
    json_integer_set(length, json_integer_value(length) + 1);
    return json_integer_value(length) - 1;
}

struct firefox_tables *firefox_tables_new(json_t *thread, const struct profile *profile,
                                          const struct function *const *methods)
{
    struct firefox_tables *tables = g_new(struct firefox_tables, 1);

    *tables = (struct firefox_tables){
        .nodes = stack_tree_nodes(profile_stacks(profile)),
        .methods = methods,
        .strings = json_array(),
        .functions =
            firefox_table_add(thread, "funcTable",
                              FIREFOX_COLUMNS("name", "fileName", "lineNumber", "columnNumber",
                                              "isJS", "relevantForJS", "resource")),
        .frames = firefox_table_add(thread, "frameTable",
                                    FIREFOX_COLUMNS("func", "line", "category", "subcategory",
                                                    "address", "inlineDepth", "nativeSymbol",
                                                    "innerWindowID", "implementation", "column")),
        .stacks = firefox_table_add(thread, "stackTable",
                                    FIREFOX_COLUMNS("frame", "prefix", "category", "subcategory")),
        .by_text = g_hash_table_new(g_str_hash, g_str_equal),
        .by_method = g_hash_table_new(NULL, NULL),
        .by_frame = g_hash_table_new(NULL, NULL),
        .by_stack = g_hash_table_new(NULL, NULL),
    };
    firefox_table_add(thread, "resourceTable", FIREFOX_COLUMNS("lib", "name", "host", "type"));
    firefox_table_add(thread, "nativeSymbols",
                      FIREFOX_COLUMNS("libIndex", "address", "name", "functionSize"));
    json_object_set_new(thread, "stringArray", tables->strings);
    return tables;
}

void firefox_tables_free(struct firefox_tables *tables)
{
    g_hash_table_unref(tables->by_text);
    g_hash_table_unref(tables->by_method);
    g_hash_table_unref(tables->by_frame);
    g_hash_table_unref(tables->by_stack);
    g_free(tables);
}

// -1 if it is not there.
static json_int_t recall(GHashTable *indexes, const void *key)
{
    return (json_int_t)GPOINTER_TO_SIZE(g_hash_table_lookup(indexes, key)) - 1;
}

static json_int_t remember(GHashTable *indexes, const void *key, json_int_t index)
{
    g_hash_table_insert(indexes, (void *)key, GSIZE_TO_POINTER(index + 1));
    return index;
}

json_int_t firefox_string(struct firefox_tables *tables, const char *text)
{
    const json_int_t known = recall(tables->by_text, text);

    if (known >= 0)
        return known;
    json_t *string = json_string(text);
    json_array_append_new(tables->strings, string);
    return remember(tables->by_text, json_string_value(string),
                    (json_int_t)json_array_size(tables->strings) - 1);
}

static json_t *line_or_null(int32_t line)
{
    return line != FRAME_NO_LINE ? json_integer(line) : json_null();
}

static json_int_t function_index(struct firefox_tables *tables, const struct function *method)
{
    const json_int_t known = recall(tables->by_method, method);

    if (known >= 0)
        return known;
    json_t *file = *method->file ? json_integer(firefox_string(tables, method->file)) : json_null();
    // Its "JavaScript only" view then shows the app alone.
    json_t *row =
        json_pack("[Ioonbbi]", firefox_string(tables, method->name), file,
                  line_or_null(function_line(method)), origin_of(method) == ORIGIN_APP, false, -1);
    return remember(tables->by_method, method, firefox_table_append(tables->functions, row));
}

static json_int_t frame_index(struct firefox_tables *tables, uint32_t stack)
{
    const struct frame *frame = tables->nodes[stack].frame;
    const json_int_t known = recall(tables->by_frame, frame);

    if (known >= 0)
        return known;
    json_t *row =
        json_pack("[Ioiiiininn]", function_index(tables, tables->methods[stack]),
                  line_or_null(frame_line(frame)), origin_of(frame->function), 0, -1, 0, 0);
    return remember(tables->by_frame, frame, firefox_table_append(tables->frames, row));
}

// A prefix must come before its stack.
json_int_t firefox_stack(struct firefox_tables *tables, uint32_t stack)
{
    g_autoptr(GArray) missing = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    json_int_t index = -1;

    for (uint32_t id = stack; id != STACK_EMPTY && index < 0; id = tables->nodes[id].parent) {
        index = recall(tables->by_stack, GUINT_TO_POINTER(id));
        if (index < 0)
            g_array_append_val(missing, id);
    }
    for (guint i = missing->len; i-- > 0;) {
        const uint32_t id = g_array_index(missing, uint32_t, i);
        const json_int_t frame = frame_index(tables, id);
        json_t *category =
            json_array_get(json_object_get(tables->frames, "category"), (size_t)frame);
        json_t *row =
            json_pack("[IoOi]", frame, index < 0 ? json_null() : json_integer(index), category, 0);

        index = remember(tables->by_stack, GUINT_TO_POINTER(id),
                         firefox_table_append(tables->stacks, row));
    }
    return index;
}
