#include "inspect/heap/fold.h"

#define NO_PATH       UINT32_MAX
#define EXAMPLE_STEPS 32
#define MEMORY_CHECKS 4096 // objects between two

struct folding {
    const struct heap_graph *graph;
    const struct reach *reach;
    const uint32_t *dominators;
    const uint8_t *has_rivals;
    struct holder_paths *paths;
    uint32_t *inner;    // by object: the path for what it holds
    GHashTable *shared; // frames, by the module and the holder that they name
    GPtrArray *removed; // frames, which must outlast the steps that the paths remember
    const struct frame *unheld;
};

static const struct frame *any_module_name(const struct heap_graph *graph, uint32_t object)
{
    const uint8_t type = graph->facts[object] & FACT_IS_GONE ? 0 : graph_kind(graph, object)->type;

    return type == RUBY_T_CLASS || type == RUBY_T_MODULE
               ? g_hash_table_lookup(graph->modules, GUINT_TO_POINTER(object))
               : NULL;
}

// Only of one that a programmer can still get at by that name.
static const struct frame *module_name(const struct heap_graph *graph, uint32_t object)
{
    const struct frame *name = any_module_name(graph, object);

    return name && g_hash_table_contains(graph->current, GUINT_TO_POINTER(object)) ? name : NULL;
}

static const struct frame *shared_frame(struct folding *folding, uint32_t module, uint32_t holder)
{
    void *key = GSIZE_TO_POINTER((uint64_t)module << 32 | holder);
    const struct frame *frame = g_hash_table_lookup(folding->shared, key);

    if (frame)
        return frame;

    const struct frame *owner = module_name(folding->graph, module);
    const struct frame *name = holders_frame(folding->graph->holders, holder);
    g_autofree char *text =
        owner || name
            ? g_strdup_printf("(shared by %s%s%s and others)", owner ? owner->function->name : "",
                              owner && name ? " " : "", name ? name->function->name : "")
            : g_strdup("(shared)");

    frame = frame_get_marker(text);
    g_hash_table_insert(folding->shared, key, (void *)frame);
    return frame;
}

// No one holder keeps such an object. It is named after the one with the shortest path: by the
// first name on that path that differs from the others'.
static const struct frame *name_sharers(struct folding *folding, uint32_t object)
{
    struct holders *holders = folding->graph->holders;
    const uint32_t dominator = folding->dominators[object];
    uint32_t holder = HOLDER_NONE;

    for (int step = 0; step < EXAMPLE_STEPS && object != dominator; step++) {
        if (holders_frame(holders, folding->reach->holders[object]))
            holder = folding->reach->holders[object];
        if (holders_is_absolute(holders, holder))
            break;
        object = folding->reach->sources[object];
        // Code that classes share would otherwise make a holder of every class.
        if (module_name(folding->graph, object))
            return shared_frame(folding, holder < FIXED_HOLDERS ? GRAPH_ROOT : object, holder);
    }
    return shared_frame(folding, GRAPH_ROOT, holder);
}

static bool has_one_holder(const struct folding *folding, uint32_t object)
{
    return folding->dominators[object] == folding->reach->sources[object] &&
           (folding->reach->holders[object] < FIXED_HOLDERS ||
            !bits_has(folding->has_rivals, object));
}

static bool starts_path(const struct folding *folding, uint32_t object)
{
    const struct heap_graph *graph = folding->graph;
    const uint32_t holder = folding->reach->holders[object];

    return module_name(graph, object) ||
           (has_one_holder(folding, object) && holders_is_absolute(graph->holders, holder) &&
            (!holders_is_constant(graph->holders, holder) ||
             module_name(graph, folding->reach->sources[object])));
}

static uint32_t path_to(struct folding *folding, uint32_t object)
{
    const uint32_t dominator = folding->dominators[object];
    const struct frame *module = module_name(folding->graph, object);
    const struct frame *holder =
        holders_frame(folding->graph->holders, folding->reach->holders[object]);

    if (starts_path(folding, object))
        return holder_paths_hold(folding->paths, STACK_EMPTY, module ? module : holder);
    if (has_one_holder(folding, object))
        return holder_paths_hold(folding->paths, folding->inner[dominator], holder);
    // All constants hang from Object, so sharing within a module says nothing of that module.
    return holder_paths_hold(folding->paths,
                             module_name(folding->graph, dominator) ? STACK_EMPTY
                                                                    : folding->inner[dominator],
                             name_sharers(folding, object));
}

// Code that was reloaded leaves such classes behind.
static uint32_t name_removed(const struct folding *folding, const struct frame *name, uint32_t path)
{
    g_autofree char *text = g_strconcat(name->function->name, " (removed)", NULL);
    const struct frame *frame = frame_get_marker(text);

    path = holder_paths_hold(folding->paths, path, frame);
    g_ptr_array_add(folding->removed, (void *)frame);
    return path;
}

static uint32_t count_object(const struct folding *folding, uint32_t object, uint32_t path)
{
    const struct heap_graph *graph = folding->graph;

    if (graph->facts[object] & FACT_IS_GONE)
        return path;

    const struct object_kind *kind = graph_kind(graph, object);
    const struct frame *module = any_module_name(graph, object);

    if (module && !module_name(graph, object))
        path = name_removed(folding, module, path);

    const uint32_t inner = holder_paths_count(folding->paths, path, kind->name,
                                              (struct heap_amount){1, graph_size(graph, object)});
    return kind->is_transparent || module ? path : inner;
}

// Its dominators come first. The way up to them is kept in `inner`, where they have nothing yet.
static void fold_object(struct folding *folding, uint32_t object)
{
    uint32_t below = GRAPH_ROOT;

    while (folding->inner[folding->dominators[object]] == NO_PATH &&
           !starts_path(folding, object)) {
        folding->inner[object] = below;
        below = object;
        object = folding->dominators[object];
    }
    for (;;) {
        folding->inner[object] = count_object(folding, object, path_to(folding, object));
        if (below == GRAPH_ROOT)
            return;
        object = below;
        below = folding->inner[object];
    }
}

bool fold_objects(const struct heap_graph *graph, const struct reach *reach,
                  const struct leftovers *leftovers, const struct dominators *dominators,
                  int64_t memory_limit, struct holder_paths *paths)
{
    struct folding folding = {
        .graph = graph,
        .reach = reach,
        .dominators = dominators->objects,
        .has_rivals = dominators->has_rivals,
        .paths = paths,
        .inner = g_new(uint32_t, graph->count),
        .shared = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref),
        .removed = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref),
        .unheld = frame_get_marker("(no holder found)"),
    };
    bool fits = true;

    for (uint32_t object = 0; object < graph->count; object++)
        folding.inner[object] = object == GRAPH_ROOT ? STACK_EMPTY : NO_PATH;
    for (uint32_t object = 1; object < graph->count && fits; object++) {
        if (reach->distances[object] != UNREACHED && folding.inner[object] == NO_PATH)
            fold_object(&folding, object);
        else if (reach->distances[object] == UNREACHED &&
                 reach_is_live(graph, reach, leftovers, object))
            count_object(&folding, object, holder_paths_hold(paths, STACK_EMPTY, folding.unheld));
        fits = object % MEMORY_CHECKS || (int64_t)holder_paths_memory(paths) <= memory_limit;
    }
    g_free(folding.inner);
    g_hash_table_unref(folding.shared);
    g_ptr_array_unref(folding.removed);
    frame_unref(folding.unheld);
    return fits;
}
