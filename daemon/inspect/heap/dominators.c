// The Semi-NCA algorithm (Georgiadis, Tarjan and Werneck, "Finding Dominators in Practice").
//
// Memory sets its shape. Most objects have one holder and hold nothing, and they take no part. The
// edges are freed as soon as those that are not in the depth-first tree have been turned round. And
// nothing recurses, since a linked list is as deep as it is long.
#include "inspect/heap/dominators.h"

#define NO_NUMBER 0
#define ROOT      1 // in depth-first order

struct work {
    struct heap_graph *graph;
    const struct reach *reach;
    uint8_t *is_shared; // a bit for each object with several holders
    uint32_t *numbers;  // each object's, in depth-first order
    uint32_t end;
    uint8_t *has_rivals;
    // By number:
    uint32_t *parents; // in the depth-first tree, and at last in the dominator tree
    uint32_t *firsts;  // in `sources`
    uint32_t *sources;
    uint32_t *semis;
    uint8_t *is_entered; // by a second path from outside what it leads to
    uint32_t *ancestors;
    uint32_t *least; // the least semidominator on the way to the ancestor
};

struct visit {
    uint32_t object;
    uint32_t edge;
};

static bool is_shared(const struct work *work, uint32_t object)
{
    return bits_has(work->is_shared, object);
}

// Leaves bare numbers, of only the edges that hold.
static void prune_edges(struct work *work)
{
    struct heap_graph *graph = work->graph;
    uint32_t *edges = (uint32_t *)graph->edges->data;
    uint32_t kept = 0;

    for (uint32_t source = 0; source < graph->count; source++) {
        struct edge_cursor edge = graph_edges(graph, source);

        graph->firsts[source] = kept;
        while (work->reach->distances[source] != UNREACHED && edge_next(&edge)) {
            if (edge.object == source || !reach_counts(work->reach, source, &edge))
                continue;
            edges[kept++] = edge.object;
            if (work->reach->sources[edge.object] != source)
                bits_add(work->is_shared, edge.object);
            else if (edge.holder >= FIXED_HOLDERS &&
                     edge.holder != work->reach->holders[edge.object])
                bits_add(work->has_rivals, edge.object);
        }
    }
    graph->firsts[graph->count] = kept;

    // A GArray never shrinks.
    edges = g_renew(uint32_t, (uint32_t *)g_array_free(g_steal_pointer(&graph->edges), FALSE),
                    kept + 1);
    work->sources = edges;
}

static bool takes_part(const struct work *work, uint32_t object)
{
    return is_shared(work, object) ||
           work->graph->firsts[object] != work->graph->firsts[object + 1];
}

static void visit_from(struct work *work, const uint32_t *edges, uint32_t start, GArray *path)
{
    const uint32_t *firsts = work->graph->firsts;
    struct visit at = {start, firsts[start]};

    work->parents[work->end] = start == GRAPH_ROOT ? NO_NUMBER : ROOT;
    work->numbers[start] = work->end++;
    while (at.edge < firsts[at.object + 1] || path->len) {
        if (at.edge == firsts[at.object + 1]) {
            at = g_array_index(path, struct visit, path->len - 1);
            path->len--;
            continue;
        }

        const uint32_t object = edges[at.edge++];
        if (work->numbers[object] != NO_NUMBER || !takes_part(work, object))
            continue;
        work->parents[work->end] = work->numbers[at.object];
        work->numbers[object] = work->end++;
        // With no edge left there is nothing to come back for, which keeps a list's path short.
        if (at.edge < firsts[at.object + 1])
            g_array_append_val(path, at);
        at = (struct visit){object, firsts[object]};
    }
}

// A class that only its instances keep has the roots for its source, and no edge from them.
static void number_objects(struct work *work, const uint32_t *edges)
{
    const struct reach *reach = work->reach;
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(struct visit));

    for (uint32_t object = GRAPH_ROOT; object < work->graph->count; object++) {
        if (reach->distances[object] != UNREACHED && reach->sources[object] == GRAPH_ROOT &&
            work->numbers[object] == NO_NUMBER)
            visit_from(work, edges, object, path);
    }
}

// Counts the edges into each, or with `sources` fills them in from the end of each one's range.
static void turn_edges(struct work *work, const uint32_t *edges, uint32_t *sources)
{
    const struct heap_graph *graph = work->graph;

    for (uint32_t object = 0; object < graph->count; object++) {
        const uint32_t from = work->numbers[object];

        for (uint32_t i = graph->firsts[object]; i < graph->firsts[object + 1]; i++) {
            const uint32_t to = is_shared(work, edges[i]) ? work->numbers[edges[i]] : NO_NUMBER;

            if (to == NO_NUMBER || work->parents[to] == from)
                continue;
            if (sources)
                sources[--work->firsts[to]] = from;
            else
                work->firsts[to]++;
        }
    }
}

static void find_sources(struct work *work)
{
    g_autofree uint32_t *edges = g_steal_pointer(&work->sources);

    number_objects(work, edges);
    work->firsts = g_new0(uint32_t, work->end + 1);
    turn_edges(work, edges, NULL);
    for (uint32_t i = 1; i <= work->end; i++)
        work->firsts[i] += work->firsts[i - 1];
    work->sources = g_new(uint32_t, work->firsts[work->end] + 1);
    turn_edges(work, edges, work->sources);
    g_clear_pointer(&work->graph->firsts, g_free);
}

// Over the ancestors of `start` that come after `limit`, which it then skips. The way up is kept by
// turning the links round.
static uint32_t least_semi(struct work *work, uint32_t start, uint32_t limit)
{
    uint32_t below = NO_NUMBER;
    uint32_t at = start;

    while (work->ancestors[at] > limit) {
        const uint32_t above = work->ancestors[at];

        work->ancestors[at] = below;
        below = at;
        at = above;
    }
    while (below != NO_NUMBER) {
        const uint32_t next = work->ancestors[below];

        work->least[below] = MIN(work->least[below], work->least[at]);
        work->ancestors[below] = work->ancestors[at];
        at = below;
        below = next;
    }
    return work->least[start];
}

static void find_semis(struct work *work)
{
    work->is_entered = bits_new(work->end);
    work->semis = g_new(uint32_t, work->end);
    work->least = g_new(uint32_t, work->end);
    work->ancestors = g_memdup2(work->parents, work->end * sizeof(uint32_t));
    for (uint32_t number = work->end - 1; number > ROOT; number--) {
        uint32_t semi = work->parents[number];

        for (uint32_t i = work->firsts[number]; i < work->firsts[number + 1]; i++) {
            const uint32_t source = work->sources[i];
            const uint32_t found = source < number ? source : least_semi(work, source, number);

            semi = MIN(semi, found);
            if (found < number)
                bits_add(work->is_entered, number);
        }
        work->semis[number] = work->least[number] = semi;
    }
}

// Each dominator is the first at or above the semidominator on the way up from the parent. A step
// at a time, that is quadratic for a list whose values a hash holds too. So each node also has a
// link that skips ahead, as in a skew-binary list.
static void find_parents(struct work *work)
{
    uint32_t *skips = work->ancestors;
    uint32_t *depths = work->least;

    skips[ROOT] = ROOT;
    depths[ROOT] = 0;
    for (uint32_t number = ROOT + 1; number < work->end; number++) {
        const uint32_t semi = work->semis[number];
        uint32_t parent = work->parents[number];

        while (parent > semi)
            parent = skips[parent] > semi ? skips[parent] : work->parents[parent];

        const uint32_t skip = skips[parent];
        work->parents[number] = parent;
        depths[number] = depths[parent] + 1;
        skips[number] = depths[parent] - depths[skip] == depths[skip] - depths[skips[skip]]
                            ? skips[skip]
                            : parent;
    }
}

// Turns `numbers` into the result.
static uint32_t *list_dominators(struct work *work)
{
    const struct reach *reach = work->reach;
    uint32_t *objects = work->semis;
    uint32_t *dominators = work->numbers;

    for (uint32_t object = 0; object < work->graph->count; object++)
        objects[work->numbers[object]] = object;
    for (uint32_t object = 0; object < work->graph->count; object++) {
        if (bits_has(work->is_entered, work->numbers[object]))
            bits_add(work->has_rivals, object);
        if (reach->distances[object] == UNREACHED || reach->sources[object] == GRAPH_ROOT)
            dominators[object] = GRAPH_ROOT;
        else
            dominators[object] = is_shared(work, object)
                                     ? objects[work->parents[work->numbers[object]]]
                                     : reach->sources[object];
    }
    return dominators;
}

struct dominators dominators_find(struct heap_graph *graph, const struct reach *reach)
{
    struct work work = {.graph = graph, .reach = reach, .end = ROOT};

    work.is_shared = bits_new(graph->count);
    work.has_rivals = bits_new(graph->count);
    prune_edges(&work);
    work.numbers = g_new0(uint32_t, graph->count);
    work.parents = g_new0(uint32_t, graph->count + ROOT);
    find_sources(&work);
    find_semis(&work);
    g_free(work.firsts);
    g_free(work.sources);
    find_parents(&work);

    const struct dominators dominators = {list_dominators(&work), work.has_rivals};
    g_free(work.is_entered);
    g_free(work.is_shared);
    g_free(work.parents);
    g_free(work.semis);
    g_free(work.ancestors);
    g_free(work.least);
    return dominators;
}

void dominators_clear(struct dominators *dominators)
{
    g_clear_pointer(&dominators->objects, g_free);
    g_clear_pointer(&dominators->has_rivals, g_free);
}
