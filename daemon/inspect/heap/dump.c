#include "inspect/heap/dump.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/json.h"
#include "inspect/heap/attempts.h"
#include "inspect/heap/reach.h"

// clang-format off
static const char *const type_names[RUBY_TYPE_MASK + 1] = {
    [RUBY_T_OBJECT] = "OBJECT", [RUBY_T_CLASS] = "CLASS", [RUBY_T_MODULE] = "MODULE",
    [RUBY_T_FLOAT] = "FLOAT", [RUBY_T_STRING] = "STRING", [RUBY_T_REGEXP] = "REGEXP",
    [RUBY_T_ARRAY] = "ARRAY", [RUBY_T_HASH] = "HASH", [RUBY_T_STRUCT] = "STRUCT",
    [RUBY_T_BIGNUM] = "BIGNUM", [RUBY_T_FILE] = "FILE", [RUBY_T_DATA] = "DATA",
    [RUBY_T_MATCH] = "MATCH", [RUBY_T_COMPLEX] = "COMPLEX", [RUBY_T_RATIONAL] = "RATIONAL",
    [RUBY_T_SYMBOL] = "SYMBOL", [RUBY_T_IMEMO] = "IMEMO", [RUBY_T_ICLASS] = "ICLASS",
};
// clang-format on

struct heap_dump {
    struct heap_reader *reader;
    struct heap_graph graph;
    struct reach reach;
    struct leftovers leftovers;
};

static void write_text(struct sink *sink, const char *key, const char *text)
{
    g_string_append_printf(sink->text, ", \"%s\":", key);
    json_write(sink, json_string(text), JSON_ENCODE_ANY);
}

// A guess is written only where it is all that holds its object.
static void write_references(const struct heap_dump *dump, uint32_t object, struct sink *sink)
{
    const struct heap_graph *graph = &dump->graph;
    const char *separator = ", \"references\":[";

    for (struct edge_cursor edge = graph_edges(graph, object);
         sink_drain(sink) && edge_next(&edge);) {
        if (edge.object == object ||
            !reach_is_live(graph, &dump->reach, &dump->leftovers, edge.object) ||
            (edge.hold == HOLD_GUESSED && (dump->reach.distances[edge.object] == UNREACHED ||
                                           dump->reach.sources[edge.object] != object)))
            continue;
        g_string_append_printf(sink->text, "%s\"0x%" PRIx64 "\"", separator,
                               heap_index_address(graph->index, edge.object));
        separator = ", ";
    }
    if (g_str_equal(separator, ", "))
        g_string_append_c(sink->text, ']');
}

static void write_object(const struct heap_dump *dump, uint32_t object, struct sink *sink)
{
    const struct heap_graph *graph = &dump->graph;
    const struct object_kind *kind = graph_kind(graph, object);
    const struct frame *name = g_hash_table_lookup(graph->modules, GUINT_TO_POINTER(object));

    g_string_append_printf(sink->text, "{\"address\":\"0x%" PRIx64 "\", \"type\":\"%s\"",
                           heap_index_address(graph->index, object),
                           type_names[kind->type] ? type_names[kind->type] : "UNKNOWN");
    if (kind->klass)
        g_string_append_printf(sink->text, ", \"class\":\"0x%" PRIx64 "\"", kind->klass);
    if (kind->detail)
        write_text(sink, kind->type == RUBY_T_IMEMO ? "imemo_type" : "struct", kind->detail);
    if (name)
        write_text(sink, "name", name->function->name);
    write_references(dump, object, sink);
    g_string_append(sink->text, ", \"memsize\":");
    sink_append_integer(sink, graph_size(graph, object));
    // Tools look for a comma after the size.
    g_string_append(sink->text, ", \"flags\":{}}\n");
}

struct heap_dump *heap_dump_take(const struct ruby *ruby, GError **error)
{
    g_autoptr(heap_dump_t) dump = g_new0(struct heap_dump, 1);

    dump->reader = heap_reader_new(ruby, error);

    const enum graph_outcome outcome =
        dump->reader ? graph_attempt(&dump->graph, dump->reader, INT64_MAX, error) : GRAPH_FAILED;
    if (outcome == GRAPH_MOVING || outcome == GRAPH_TOO_LARGE)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot dump the heap of pid %d: it %s",
                    ruby->memory.pid,
                    outcome == GRAPH_MOVING ? "was compacted each time that it was read"
                                            : "has too many objects or references");
    if (outcome != GRAPH_READ)
        return NULL;
    dump->reach = reach_find(&dump->graph);
    dump->leftovers = reach_leftovers(&dump->graph, &dump->reach);
    return g_steal_pointer(&dump);
}

void heap_dump_free(struct heap_dump *dump)
{
    if (!dump)
        return;
    reach_clear(&dump->reach);
    graph_clear(&dump->graph);
    heap_reader_free(dump->reader);
    g_free(dump);
}

void heap_dump_write(const struct heap_dump *dump, struct sink *sink)
{
    g_string_append(sink->text, "{\"type\":\"ROOT\", \"root\":\"vm\"");
    write_references(dump, GRAPH_ROOT, sink);
    g_string_append(sink->text, "}\n");
    for (uint32_t object = 1; object < dump->graph.count && sink_drain(sink); object++) {
        if (reach_is_live(&dump->graph, &dump->reach, &dump->leftovers, object))
            write_object(dump, object, sink);
    }
}
