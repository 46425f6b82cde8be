#include "inspect/heap/dominators.h"

#include "unit.h"

#define OBJECTS 40
#define LIST    300000

static void add_edge(struct heap_graph *graph, uint32_t object)
{
    g_array_append_val(graph->edges, object);
}

// All objects are gone, which spares the graph its kinds.
static struct heap_graph new_graph(uint32_t count)
{
    struct heap_graph graph = {.count = count,
                               .kinds = object_kinds_new(NULL, NULL),
                               .facts = g_new(uint32_t, count),
                               .firsts = g_new0(uint32_t, count + 1),
                               .edges = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 1)};

    for (uint32_t i = 0; i < count; i++)
        graph.facts[i] = FACT_IS_GONE;
    return graph;
}

// A bit for each that is reached without going through `avoided`.
static uint64_t reached_without(const uint64_t targets[OBJECTS], uint32_t avoided)
{
    uint64_t reached = 1;

    for (uint32_t round = 0; round < OBJECTS * OBJECTS; round++) {
        if (reached >> round % OBJECTS & 1 && round % OBJECTS != avoided)
            reached |= targets[round % OBJECTS];
    }
    return reached;
}

// By the definition: of those whose removal cuts it off, the one that cuts off least.
static uint32_t dominator_of(const uint64_t without[OBJECTS], uint32_t object)
{
    uint32_t nearest = GRAPH_ROOT;

    for (uint32_t other = 1; other < OBJECTS; other++) {
        if (other != object && !(without[other] >> object & 1) &&
            __builtin_popcountll(without[other]) > __builtin_popcountll(without[nearest]))
            nearest = other;
    }
    return nearest;
}

static void check_random_graph(GRand *random)
{
    g_auto(heap_graph_t) graph = new_graph(OBJECTS);
    const int reach_of_edges = g_rand_int_range(random, 3, OBJECTS);
    uint64_t targets[OBJECTS] = {0};
    uint64_t without[OBJECTS];

    for (uint32_t source = 0; source < OBJECTS; source++) {
        for (int i = g_rand_int_range(random, source ? 0 : 1, 4); i > 0; i--) {
            const uint32_t target =
                (source + OBJECTS + g_rand_int_range(random, -reach_of_edges / 2, reach_of_edges)) %
                OBJECTS;

            add_edge(&graph, target);
            targets[source] |= UINT64_C(1) << target;
        }
        graph.firsts[source + 1] = graph.edges->len;
    }
    for (uint32_t object = 0; object < OBJECTS; object++)
        without[object] = reached_without(targets, object);

    const uint64_t reached = reached_without(targets, OBJECTS);
    g_auto(reach_t) reach = reach_find(&graph);
    g_auto(dominators_t) dominators = dominators_find(&graph, &reach);

    for (uint32_t object = 1; object < OBJECTS; object++) {
        assert_int_equal(reach.distances[object] != UNREACHED, reached >> object & 1);
        if (reached >> object & 1)
            assert_int_equal(dominators.objects[object], dominator_of(without, object));
    }
}

static void dominators_are_as_defined(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int i = 0; i < 2000; i++)
        check_random_graph(random);
}

static void a_passing_reference_does_not_share_what_a_lasting_one_holds(G_GNUC_UNUSED void **state)
{
    g_auto(heap_graph_t) graph = new_graph(4);

    add_edge(&graph, 1);
    add_edge(&graph, 2);
    graph.firsts[1] = graph.edges->len;
    add_edge(&graph, HOLD_PASSING << EDGE_TAG_SHIFT | 3);
    graph.firsts[2] = graph.edges->len;
    add_edge(&graph, 3);
    graph.firsts[3] = graph.firsts[4] = graph.edges->len;

    g_auto(reach_t) reach = reach_find(&graph);
    g_auto(dominators_t) dominators = dominators_find(&graph, &reach);
    assert_int_equal(dominators.objects[3], 2);
}

// A quadratic search would take many minutes here, and a recursive one all of the stack.
static void a_long_list_whose_values_are_shared_is_quick(G_GNUC_UNUSED void **state)
{
    g_auto(heap_graph_t) graph = new_graph(2 * LIST + 1);

    add_edge(&graph, 1);
    for (uint32_t link = 1; link <= LIST; link++)
        add_edge(&graph, LIST + link);
    for (uint32_t object = 1; object <= graph.count; object++) {
        graph.firsts[object] = graph.edges->len;
        if (object < LIST)
            add_edge(&graph, object + 1);
        if (object <= LIST)
            add_edge(&graph, LIST + object);
    }

    g_auto(reach_t) reach = reach_find(&graph);
    g_auto(dominators_t) dominators = dominators_find(&graph, &reach);
    assert_int_equal(dominators.objects[LIST], LIST - 1);
    assert_int_equal(dominators.objects[2 * LIST], GRAPH_ROOT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dominators_are_as_defined),
        cmocka_unit_test(a_passing_reference_does_not_share_what_a_lasting_one_holds),
        cmocka_unit_test(a_long_list_whose_values_are_shared_is_quick),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
