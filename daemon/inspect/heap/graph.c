#include "inspect/heap/graph.h"

#include "inspect/heap/bridges.h"
#include "ruby/class.h"
#include "ruby/heap/size.h"

// The peak is this much for each object, and twice each edge: see inspect/heap/dominators.c.
#define PEAK_PER_OBJECT 32
#define PER_CLASS       256
#define MAX_EDGES       (G_MAXUINT / 8)
// A size with this bit counts in pages.
#define SIZE_IS_LARGE (1U << 31)
#define SIZE_PAGE_LOG 12

struct graph_reading {
    struct heap_graph *graph;
    struct tracer tracer;
    struct bridges *bridges;
    guint max_edges;
    uint32_t next; // the first object whose edges have not begun
};

static void add_edge(const struct reference *reference, void *data)
{
    const struct graph_reading *reading = data;
    GArray *edges = reading->graph->edges;
    const uint32_t words[] = {EDGE_NAMES_NEXT << EDGE_TAG_SHIFT | reference->holder,
                              (uint32_t)reference->hold << EDGE_TAG_SHIFT | reference->object};
    const guint count = reference->holder == HOLDER_NONE ? 1 : 2;

    if (edges->len <= reading->max_edges)
        g_array_append_vals(edges, &words[2 - count], count);
}

// Those before it that were passed over are gone.
static void begin_object(struct graph_reading *reading, uint32_t object)
{
    struct heap_graph *graph = reading->graph;

    for (; reading->next <= object; reading->next++) {
        graph->firsts[reading->next] = graph->edges->len;
        graph->facts[reading->next] = FACT_IS_GONE;
        graph->sizes[reading->next] = 0;
    }
}

static void name_module(struct heap_graph *graph, uint32_t object, uint64_t address)
{
    g_autofree char *name = ruby_class_name(graph->reader->ruby, address);

    graph->reader->allowance -= 4096;
    if (name)
        g_hash_table_insert(graph->modules, GUINT_TO_POINTER(object),
                            (void *)frame_get_marker(name));
}

static void add_object(struct graph_reading *reading, uint32_t object, const struct heap_slot *slot,
                       bool is_young)
{
    struct heap_graph *graph = reading->graph;
    const uint64_t bytes = ruby_slot_bytes(graph->reader, graph->types, slot);
    const uint32_t number = object_kinds_number(graph->kinds, slot);
    const struct object_kind *kind = object_kinds_get(graph->kinds, number);
    const uint64_t klass = slot->words[OBJECT_CLASS];
    const struct reference to_class = {
        .object = kind->type == RUBY_T_IMEMO || (kind->has_named_class && klass == kind->klass)
                      ? HEAP_NO_OBJECT
                      : heap_index_find(graph->index, klass)};

    begin_object(reading, object);
    graph->facts[object] = number | (is_young ? FACT_IS_YOUNG : 0);
    graph->sizes[object] = bytes < SIZE_IS_LARGE
                               ? (uint32_t)bytes
                               : SIZE_IS_LARGE | (uint32_t)(bytes >> SIZE_PAGE_LOG);
    if ((kind->type == RUBY_T_CLASS || kind->type == RUBY_T_MODULE) &&
        graph->reader->allowance > 0 &&
        !(slot->words[0] & graph->reader->ruby->vm->walk.singleton_flag &&
          kind->type == RUBY_T_CLASS))
        name_module(graph, object, slot->address);
    // An edge from each object to its named class would only take room.
    if (to_class.object != HEAP_NO_OBJECT)
        add_edge(&to_class, reading);
    bridges_trace(reading->bridges, slot, is_young);
}

static void add_page(struct graph_reading *reading, const struct indexed_page *page,
                     struct heap_page_copy *copy)
{
    struct heap_graph *graph = reading->graph;

    if (!heap_page_read(graph->reader, page->descriptor, copy) || copy->page.start != page->start ||
        copy->page.slot_size != page->slot_size)
        return;
    for (uint32_t i = 0; i < copy->page.total_slots; i++) {
        struct heap_slot slot;
        const enum slot_life state = heap_page_slot(graph->reader, copy, i, &slot);
        const uint32_t object = heap_index_find_in(page, slot.address);

        if (state == SLOT_FREE)
            graph->free_bytes += slot.size;
        else if (state == SLOT_DEAD || object == HEAP_NO_OBJECT)
            graph->dead_bytes += (int64_t)ruby_slot_bytes(graph->reader, graph->types, &slot);
        else
            add_object(reading, object, &slot, state == SLOT_YOUNG);
    }
}

// How many edges there is room for beside all else.
static guint room_for_edges(const struct heap_graph *graph, int64_t memory_limit)
{
    const int64_t others =
        HEAP_BYTES_BESIDES + (int64_t)graph->count * PEAK_PER_OBJECT +
        (int64_t)holders_memory(graph->holders) +
        (int64_t)(object_kinds_count(graph->kinds) + g_hash_table_size(graph->modules)) * PER_CLASS;

    return (guint)CLAMP((memory_limit - others) / (int64_t)(2 * sizeof(uint32_t)), 0, MAX_EDGES);
}

static bool add_all(struct graph_reading *reading, int64_t memory_limit)
{
    struct heap_graph *graph = reading->graph;
    g_autofree struct heap_page_copy *copy = g_new(struct heap_page_copy, 1);

    reading->max_edges = room_for_edges(graph, memory_limit);
    begin_object(reading, GRAPH_ROOT);
    bridges_trace(reading->bridges, NULL, false);
    for (guint i = 0; i < graph->index->pages->len; i++) {
        add_page(reading, &g_array_index(graph->index->pages, struct indexed_page, i), copy);
        if (graph->edges->len > reading->max_edges)
            return false;
        reading->max_edges = room_for_edges(graph, memory_limit);
    }
    begin_object(reading, graph->count - 1);
    graph->firsts[graph->count] = graph->edges->len;
    return true;
}

// Object is the first of the roots.
static void find_current_modules(struct heap_graph *graph)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    struct edge_cursor edge = graph_edges(graph, GRAPH_ROOT);

    if (edge_next(&edge) && g_hash_table_add(graph->current, GUINT_TO_POINTER(edge.object)))
        g_array_append_val(found, edge.object);
    for (guint i = 0; i < found->len; i++) {
        for (edge = graph_edges(graph, g_array_index(found, uint32_t, i)); edge_next(&edge);) {
            if (holders_is_constant(graph->holders, edge.holder) &&
                g_hash_table_contains(graph->modules, GUINT_TO_POINTER(edge.object)) &&
                g_hash_table_add(graph->current, GUINT_TO_POINTER(edge.object)))
                g_array_append_val(found, edge.object);
        }
    }
}

bool graph_read(struct heap_graph *graph, struct heap_reader *reader, const GArray *pages,
                int64_t memory_limit)
{
    const int64_t most = (memory_limit - HEAP_BYTES_BESIDES) / (PEAK_PER_OBJECT + 8);

    *graph = (struct heap_graph){
        .reader = reader,
        .types = data_types_new(reader),
        .holders = holders_new(reader->ruby),
        .index = heap_index_new(reader, pages, (uint32_t)CLAMP(most, 0, EDGE_NUMBER_MASK)),
        .edges = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 1),
        .modules = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref),
        .current = g_hash_table_new(NULL, NULL),
    };
    graph->kinds = object_kinds_new(reader, graph->types);
    if (!graph->index)
        return false;
    graph->count = graph->index->end;
    graph->facts = g_new(uint32_t, graph->count);
    graph->sizes = g_new(uint32_t, graph->count);
    graph->firsts = g_new(uint32_t, graph->count + 1);

    struct graph_reading reading = {.graph = graph};
    reading.tracer = (struct tracer){.reader = reader,
                                     .index = graph->index,
                                     .holders = graph->holders,
                                     .variables = ruby_variables_new(reader),
                                     .types = graph->types};
    reading.bridges = bridges_new(&reading.tracer, add_edge, &reading);

    const bool fits = add_all(&reading, memory_limit);
    bridges_free(reading.bridges);
    ruby_variables_free(reading.tracer.variables);
    if (fits)
        find_current_modules(graph);
    return fits;
}

void graph_clear(struct heap_graph *graph)
{
    object_kinds_free(graph->kinds);
    data_types_free(graph->types);
    holders_free(graph->holders);
    heap_index_free(graph->index);
    g_free(graph->facts);
    g_free(graph->sizes);
    g_free(graph->firsts);
    g_clear_pointer(&graph->edges, g_array_unref);
    g_clear_pointer(&graph->modules, g_hash_table_unref);
    g_clear_pointer(&graph->current, g_hash_table_unref);
    *graph = (struct heap_graph){0};
}

int64_t graph_size(const struct heap_graph *graph, uint32_t object)
{
    const uint32_t size = graph->sizes[object];

    return size & SIZE_IS_LARGE ? (int64_t)(size & ~SIZE_IS_LARGE) << SIZE_PAGE_LOG : size;
}
