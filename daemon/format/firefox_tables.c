#include "format/firefox_tables.h"

#include <string.h>

#include "base/json.h"
#include "format/numbering.h"
#include "profile/method_tree.h"
#include "profile/origin.h"

#define STACK_TEXT_SIZE 12 // bytes in all its columns, as a rule
#define NO_CELL         INT64_MIN

struct frame_row {
    uint32_t function;
    int32_t line;
    enum code_origin origin;
};

struct firefox_tables {
    const struct stack_node *nodes;
    const struct function **methods;
    uint32_t *stack_indexes; // by the profile's stack, each plus one
    GArray *stacks;          // of uint32_t: the profile's, by index
    struct numbering frames;
    GArray *frame_rows; // of struct frame_row, by index
    struct numbering functions;
    struct numbering strings;
};

// NO_CELL for null.
typedef int64_t cell_fn(struct firefox_tables *tables, size_t row);

// All its cells are `constant` if it has no function for them.
struct column {
    const char *name;
    cell_fn *cell;
    const char *constant;
    bool is_boolean;
};

struct firefox_tables *firefox_tables_new(const struct profile *profile)
{
    struct firefox_tables *tables = g_new(struct firefox_tables, 1);

    *tables = (struct firefox_tables){
        .nodes = stack_tree_nodes(profile_stacks(profile)),
        .methods = methods_of_stacks(profile),
        .stack_indexes = g_new0(uint32_t, stack_tree_size(profile_stacks(profile))),
        .stacks = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .frame_rows = g_array_new(FALSE, FALSE, sizeof(struct frame_row)),
    };
    return tables;
}

static void clear_numberings(struct firefox_tables *tables)
{
    numbering_clear(&tables->frames);
    numbering_clear(&tables->functions);
    numbering_clear(&tables->strings);
}

void firefox_tables_free(struct firefox_tables *tables)
{
    clear_numberings(tables);
    g_array_unref(tables->frame_rows);
    g_array_unref(tables->stacks);
    g_free(tables->stack_indexes);
    g_free(tables->methods);
    g_free(tables);
}

uint32_t firefox_string(struct firefox_tables *tables, const char *text)
{
    return numbering_place(&tables->strings, text);
}

uint32_t firefox_stack(const struct firefox_tables *tables, uint32_t stack)
{
    return tables->stack_indexes[stack] - 1;
}

static void add_frame(struct firefox_tables *tables, uint32_t stack)
{
    const struct frame *frame = tables->nodes[stack].frame;

    if (numbering_place(&tables->frames, frame) == tables->frame_rows->len)
        g_array_append_vals(
            tables->frame_rows,
            &(struct frame_row){numbering_place(&tables->functions, tables->methods[stack]),
                                frame_line(frame), origin_of(frame->function)},
            1);
}

// A prefix must come before its stack, so the new ones are put in from the last.
static void add_stack(struct firefox_tables *tables, uint32_t leaf)
{
    const struct stack_node *nodes = tables->nodes;
    const guint first = tables->stacks->len;
    guint end = first;

    for (uint32_t id = leaf; id != STACK_EMPTY && !tables->stack_indexes[id]; id = nodes[id].parent)
        end++;
    g_array_set_size(tables->stacks, end);
    for (uint32_t id = leaf, index = end; index > first; id = nodes[id].parent) {
        tables->stack_indexes[id] = index--;
        g_array_index(tables->stacks, uint32_t, index) = id;
    }
    for (guint i = first; i < end; i++)
        add_frame(tables, g_array_index(tables->stacks, uint32_t, i));
}

void firefox_tables_fill(struct firefox_tables *tables, const struct track *track)
{
    for (guint i = 0; i < tables->stacks->len; i++)
        tables->stack_indexes[g_array_index(tables->stacks, uint32_t, i)] = 0;
    g_array_set_size(tables->stacks, 0);
    g_array_set_size(tables->frame_rows, 0);
    clear_numberings(tables);
    tables->frames = numbering_of_pointers();
    tables->functions = numbering_of_pointers();
    tables->strings = numbering_of_strings();

    for (size_t i = 0; i < track_event_count(track); i++)
        add_stack(tables, profile_row(track->profile, track_event(track, i).row)->stack);
}

static const struct function *function_at(const struct firefox_tables *tables, size_t row)
{
    return tables->functions.items->pdata[row];
}

size_t firefox_tables_text_size(const struct firefox_tables *tables)
{
    size_t size = (size_t)tables->stacks->len * STACK_TEXT_SIZE;

    for (guint i = 0; i < tables->functions.items->len; i++)
        size += strlen(function_at(tables, i)->name) + strlen(function_at(tables, i)->file);
    return size;
}

static int64_t line_cell(int32_t line)
{
    return line == FRAME_NO_LINE ? NO_CELL : line;
}

static int64_t function_name(struct firefox_tables *tables, size_t row)
{
    return firefox_string(tables, function_at(tables, row)->name);
}

static int64_t function_file(struct firefox_tables *tables, size_t row)
{
    const char *file = function_at(tables, row)->file;

    return *file ? (int64_t)firefox_string(tables, file) : NO_CELL;
}

static int64_t function_first_line(struct firefox_tables *tables, size_t row)
{
    return line_cell(function_line(function_at(tables, row)));
}

// The viewer's "JavaScript only" then shows the app alone.
static int64_t function_is_app(struct firefox_tables *tables, size_t row)
{
    return origin_of(function_at(tables, row)) == ORIGIN_APP;
}

static int64_t frame_function(struct firefox_tables *tables, size_t row)
{
    return g_array_index(tables->frame_rows, struct frame_row, row).function;
}

static int64_t frame_own_line(struct firefox_tables *tables, size_t row)
{
    return line_cell(g_array_index(tables->frame_rows, struct frame_row, row).line);
}

static int64_t frame_category(struct firefox_tables *tables, size_t row)
{
    return g_array_index(tables->frame_rows, struct frame_row, row).origin;
}

static const struct stack_node *stack_at(const struct firefox_tables *tables, size_t row)
{
    return &tables->nodes[g_array_index(tables->stacks, uint32_t, row)];
}

static int64_t stack_frame(struct firefox_tables *tables, size_t row)
{
    return numbering_place(&tables->frames, stack_at(tables, row)->frame);
}

static int64_t stack_prefix(struct firefox_tables *tables, size_t row)
{
    const uint32_t parent = stack_at(tables, row)->parent;

    return parent == STACK_EMPTY ? NO_CELL : (int64_t)firefox_stack(tables, parent);
}

static int64_t stack_category(struct firefox_tables *tables, size_t row)
{
    return frame_category(tables, (size_t)stack_frame(tables, row));
}

void firefox_table_start(struct sink *sink, const char *name)
{
    g_string_append_printf(sink->text, ",\"%s\":{", name);
}

void firefox_column_start(struct sink *sink, const char *name)
{
    g_string_append_printf(sink->text, "\"%s\":[", name);
}

void firefox_column_end(struct sink *sink)
{
    g_string_append(sink->text, "],");
}

void firefox_table_end(struct sink *sink, size_t length)
{
    g_string_append_printf(sink->text, "\"length\":%zu}", length);
}

static void write_cell(struct firefox_tables *tables, const struct column *column, size_t row,
                       struct sink *sink)
{
    const int64_t value = column->cell ? column->cell(tables, row) : NO_CELL;

    if (value == NO_CELL)
        g_string_append(sink->text, column->constant ? column->constant : "null");
    else if (column->is_boolean)
        g_string_append(sink->text, value ? "true" : "false");
    else
        sink_append_integer(sink, value);
}

// `columns` end with one that has no name.
static void write_table(struct firefox_tables *tables, const char *name,
                        const struct column *columns, size_t length, struct sink *sink)
{
    firefox_table_start(sink, name);
    for (; columns->name; columns++) {
        firefox_column_start(sink, columns->name);
        for (size_t row = 0; row < length && json_start_item(sink, row); row++)
            write_cell(tables, columns, row, sink);
        firefox_column_end(sink);
    }
    firefox_table_end(sink, length);
}

void firefox_tables_write(struct firefox_tables *tables, struct sink *sink)
{
    static const struct column functions[] = {
        {"name", .cell = function_name},
        {"fileName", .cell = function_file},
        {"lineNumber", .cell = function_first_line},
        {"columnNumber", .constant = "null"},
        {"isJS", .cell = function_is_app, .is_boolean = true},
        {"relevantForJS", .constant = "false"},
        {"resource", .constant = "-1"},
        {0},
    };
    static const struct column frames[] = {
        {"func", .cell = frame_function},
        {"line", .cell = frame_own_line},
        {"category", .cell = frame_category},
        {"subcategory", .constant = "0"},
        {"address", .constant = "-1"},
        {"inlineDepth", .constant = "0"},
        {"nativeSymbol", .constant = "null"},
        {"innerWindowID", .constant = "0"},
        {"implementation", .constant = "null"},
        {"column", .constant = "null"},
        {0},
    };
    static const struct column stacks[] = {
        {"frame", .cell = stack_frame},
        {"prefix", .cell = stack_prefix},
        {"category", .cell = stack_category},
        {"subcategory", .constant = "0"},
        {0},
    };
    static const struct column resources[] = {
        {.name = "lib"}, {.name = "name"}, {.name = "host"}, {.name = "type"}, {0}};
    static const struct column symbols[] = {
        {.name = "libIndex"}, {.name = "address"}, {.name = "name"}, {.name = "functionSize"}, {0}};
    const GPtrArray *strings = tables->strings.items;

    write_table(tables, "funcTable", functions, tables->functions.items->len, sink);
    write_table(tables, "frameTable", frames, tables->frame_rows->len, sink);
    write_table(tables, "stackTable", stacks, tables->stacks->len, sink);
    write_table(tables, "resourceTable", resources, 0, sink);
    write_table(tables, "nativeSymbols", symbols, 0, sink);
    g_string_append(sink->text, ",\"stringArray\":[");
    for (guint i = 0; i < strings->len && json_start_item(sink, i); i++)
        json_write(sink, json_string(strings->pdata[i]), 0);
    g_string_append_c(sink->text, ']');
}
