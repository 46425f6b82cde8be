// A heap's objects and the references between them, by their numbers in its index. Number 0 stands
// for the roots.
//
// Pages are read twice and never kept: once to number the objects, and once for their references.
#pragma once

#include "inspect/heap/heap.h"
#include "inspect/heap/kinds.h"
#include "ruby/heap/tracer.h"

#define GRAPH_ROOT 0
// An edge is an object's number under its `enum hold`, and may follow a word that names its holder.
#define EDGE_TAG_SHIFT   30
#define EDGE_NAMES_NEXT  3U
#define EDGE_NUMBER_MASK ((1U << EDGE_TAG_SHIFT) - 1)
// Among an object's facts, above the number of its kind:
#define FACT_IS_YOUNG  (1U << 31)
#define FACT_IS_GONE   (1U << 30) // it was freed between the two reads
#define FACT_KIND_MASK (FACT_IS_GONE - 1)

typedef struct heap_graph {
    struct heap_reader *reader;
    struct data_types *types;
    struct object_kinds *kinds;
    struct holders *holders;
    struct heap_index *index;

    uint32_t count;
    uint32_t *facts;
    uint32_t *sizes;     // for graph_size()
    uint32_t *firsts;    // each object's first edge, and then the end
    GArray *edges;       // of uint32_t
    GHashTable *modules; // the names of classes and modules, as frames, by number
    GHashTable *current; // a set of those that a path of constants still leads to

    int64_t dead_bytes; // of the objects that have no number
    int64_t free_bytes;
} heap_graph_t;

// False if it would take more than `memory_limit`, counting what the later steps need. The graph
// must be cleared either way.
bool graph_read(struct heap_graph *graph, struct heap_reader *reader, const GArray *pages,
                int64_t memory_limit);
void graph_clear(struct heap_graph *graph);
int64_t graph_size(const struct heap_graph *graph, uint32_t object);

static inline const struct object_kind *graph_kind(const struct heap_graph *graph, uint32_t object)
{
    return object_kinds_get(graph->kinds, graph->facts[object] & FACT_KIND_MASK);
}

// Goes through one object's edges.
struct edge_cursor {
    const uint32_t *next;
    const uint32_t *end;
    uint32_t object;
    enum hold hold;
    uint32_t holder;
};

static inline struct edge_cursor graph_edges(const struct heap_graph *graph, uint32_t object)
{
    const uint32_t *edges = (const uint32_t *)graph->edges->data;

    return (struct edge_cursor){.next = edges + graph->firsts[object],
                                .end = edges + graph->firsts[object + 1]};
}

static inline bool edge_next(struct edge_cursor *edge)
{
    if (edge->next == edge->end)
        return false;
    edge->holder = *edge->next >> EDGE_TAG_SHIFT == EDGE_NAMES_NEXT
                       ? *edge->next++ & EDGE_NUMBER_MASK
                       : HOLDER_NONE;
    edge->hold = *edge->next >> EDGE_TAG_SHIFT;
    edge->object = *edge->next++ & EDGE_NUMBER_MASK;
    return true;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(heap_graph_t, graph_clear)
