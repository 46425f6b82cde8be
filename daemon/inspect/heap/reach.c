#include "inspect/heap/reach.h"

#include <string.h>

#define FARTHEST      250 // beyond this, all references are equally firm
#define WAITING_LISTS (HOLD_GUESSED + 1)
#define DOUBT_PARTS   100

struct arrival {
    uint32_t object;
    uint32_t source;
    uint32_t holder;
};

struct search {
    const struct heap_graph *graph;
    struct reach reach;
    uint32_t *queue;
    uint32_t head;
    uint32_t tail;
    uint32_t distance;
    GArray *waiting[WAITING_LISTS]; // of struct arrival, for this distance and the next two
    bool *has_instance;             // by kind
};

static uint32_t distance_after(uint32_t distance, enum hold hold)
{
    return MIN(distance + hold, FARTHEST);
}

static void arrive(struct search *search, struct arrival arrival, enum hold hold)
{
    struct reach *reach = &search->reach;
    const uint32_t distance = distance_after(search->distance, hold);

    if (reach->distances[arrival.object] != UNREACHED)
        return;
    if (distance != search->distance) {
        g_array_append_val(search->waiting[distance % WAITING_LISTS], arrival);
        return;
    }
    reach->distances[arrival.object] = (uint8_t)distance;
    reach->sources[arrival.object] = arrival.source;
    reach->holders[arrival.object] = arrival.holder;
    search->queue[search->tail++] = arrival.object;
}

// The graph has no edges to named classes. One whose constant was removed lives as long as any of
// its instances does.
static void keep_class(struct search *search, uint32_t object)
{
    const struct heap_graph *graph = search->graph;
    const uint32_t kind = graph->facts[object] & FACT_KIND_MASK;

    if (graph->facts[object] & FACT_IS_GONE || search->has_instance[kind])
        return;
    search->has_instance[kind] = true;
    if (graph_kind(graph, object)->has_named_class)
        arrive(search,
               (struct arrival){heap_index_find(graph->index, graph_kind(graph, object)->klass),
                                GRAPH_ROOT, HOLDER_NONE},
               HOLD_GUESSED);
}

static void empty_queue(struct search *search)
{
    while (search->head < search->tail) {
        const uint32_t source = search->queue[search->head++];

        for (struct edge_cursor edge = graph_edges(search->graph, source); edge_next(&edge);)
            arrive(search, (struct arrival){edge.object, source, edge.holder}, edge.hold);
        keep_class(search, source);
    }
}

struct reach reach_find(const struct heap_graph *graph)
{
    struct search search = {
        .graph = graph,
        .reach = {g_malloc(graph->count), g_new(uint32_t, graph->count),
                  g_new(uint32_t, graph->count)},
        .queue = g_new(uint32_t, graph->count),
        .has_instance = g_new0(bool, object_kinds_count(graph->kinds)),
    };

    memset(search.reach.distances, UNREACHED, graph->count);
    for (size_t i = 0; i < WAITING_LISTS; i++)
        search.waiting[i] = g_array_new(FALSE, FALSE, sizeof(struct arrival));
    arrive(&search, (struct arrival){GRAPH_ROOT, GRAPH_ROOT, HOLDER_NONE}, HOLD_LASTING);
    for (; search.distance <= FARTHEST; search.distance++) {
        GArray *due = search.waiting[search.distance % WAITING_LISTS];

        for (guint i = 0; i < due->len; i++)
            arrive(&search, g_array_index(due, struct arrival, i), HOLD_LASTING);
        g_array_set_size(due, 0);
        empty_queue(&search);
    }
    for (size_t i = 0; i < WAITING_LISTS; i++)
        g_array_unref(search.waiting[i]);
    g_free(search.queue);
    g_free(search.has_instance);
    return search.reach;
}

void reach_clear(struct reach *reach)
{
    g_clear_pointer(&reach->distances, g_free);
    g_clear_pointer(&reach->sources, g_free);
    g_clear_pointer(&reach->holders, g_free);
}

bool reach_counts(const struct reach *reach, uint32_t source, const struct edge_cursor *edge)
{
    return reach->distances[edge->object] == distance_after(reach->distances[source], edge->hold);
}

bool heap_doubt_is_small(struct heap_amount doubtful, struct heap_amount certain)
{
    return doubtful.count * DOUBT_PARTS <= certain.count &&
           doubtful.bytes * DOUBT_PARTS <= certain.bytes;
}

struct leftovers reach_leftovers(const struct heap_graph *graph, const struct reach *reach)
{
    struct leftovers leftovers = {0};
    struct heap_amount held = {0};
    struct heap_amount unheld = {0}; // of the survivors that the program can see

    for (uint32_t object = 1; object < graph->count; object++) {
        if (graph->facts[object] & FACT_IS_GONE)
            continue;

        const bool is_young = graph->facts[object] & FACT_IS_YOUNG;
        const bool is_visible = graph_kind(graph, object)->klass != 0;
        const struct heap_amount own = {1, graph_size(graph, object)};

        if (reach->distances[object] != UNREACHED) {
            heap_amount_add(&held, own);
            continue;
        }
        heap_amount_add(is_young ? &leftovers.young : &leftovers.survivors, own);
        if (is_visible && !is_young)
            heap_amount_add(&unheld, own);
    }
    leftovers.are_few = heap_doubt_is_small(unheld, held);
    return leftovers;
}

bool reach_is_live(const struct heap_graph *graph, const struct reach *reach,
                   const struct leftovers *leftovers, uint32_t object)
{
    return !(graph->facts[object] & FACT_IS_GONE) &&
           (reach->distances[object] != UNREACHED ||
            (leftovers->are_few && !(graph->facts[object] & FACT_IS_YOUNG)));
}
