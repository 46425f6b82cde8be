#include "profile/method_tree.h"

#include <string.h>

void amounts_add_row(struct amounts *amounts, const struct profile_row *row)
{
    if (profile_row_is_base(row)) {
        amounts->base -= row->weight;
        return;
    }
    amounts->now += row->weight;
    if (g_strcmp0(labels_find(row->labels, "mode"), "jit") == 0)
        amounts->jit += row->weight;
}

void amounts_add(struct amounts *amounts, const struct amounts *more)
{
    amounts->now += more->now;
    amounts->base += more->base;
    amounts->jit += more->jit;
}

// The end of its path, which stays the same from release to release. A name without a class, like
// `<top (required)>`, needs a directory to say which `base.rb` it is in.
static const char *telling_path(const struct function *function)
{
    const char *last = strrchr(function->file, '/');

    if (!last || strpbrk(function->name, "#."))
        return last ? last + 1 : function->file;

    const char *before = memrchr(function->file, '/', (size_t)(last - function->file));
    return before ? before + 1 : function->file;
}

static guint method_hash(const void *key)
{
    const struct function *function = key;

    return g_str_hash(function->name) ^ g_str_hash(telling_path(function));
}

static gboolean method_equal_on_any_line(const void *left, const void *right)
{
    const struct function *a = left;
    const struct function *b = right;

    return g_str_equal(a->name, b->name) && g_str_equal(telling_path(a), telling_path(b));
}

// Only their lines tell the blocks of one method apart.
static gboolean method_equal(const void *left, const void *right)
{
    const struct function *a = left;
    const struct function *b = right;

    return method_equal_on_any_line(a, b) &&
           (a->first_line == b->first_line || !g_str_has_prefix(a->name, "block "));
}

const struct function **methods_of_stacks(const struct profile *profile)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    const struct function **methods = g_new0(const struct function *, size);
    // Lines move between the two sides of a comparison.
    g_autoptr(GHashTable) distinct = g_hash_table_new(
        method_hash, profile_is_comparison(profile) ? method_equal_on_any_line : method_equal);
    g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);

    for (uint32_t id = 1; id < size; id++) {
        void *function = (void *)stacks[id].frame->function;

        methods[id] = g_hash_table_lookup(by_function, function);
        if (methods[id])
            continue;
        if (!g_hash_table_contains(distinct, function))
            g_hash_table_add(distinct, function);
        methods[id] = g_hash_table_lookup(distinct, function);
        g_hash_table_insert(by_function, function, (void *)methods[id]);
    }
    return methods;
}

// Returns the node of each stack.
static uint32_t *add_nodes(const struct profile *profile, GArray *nodes)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autoptr(GHashTable) frames =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
    struct stack_tree *merged = stack_tree_new();
    uint32_t *ids = g_new0(uint32_t, size);

    g_array_set_size(nodes, 1);
    for (uint32_t id = 1; id < size; id++) {
        const uint32_t parent = ids[stacks[id].parent];
        const struct frame *frame = g_hash_table_lookup(frames, methods[id]);

        if (!frame) {
            frame = frame_get(methods[id], 0);
            g_hash_table_insert(frames, (void *)methods[id], (void *)frame);
        }
        ids[id] = stack_tree_push(merged, parent, frame);
        if (ids[id] == nodes->len)
            g_array_append_vals(nodes,
                                &(struct method_node){.function = methods[id],
                                                      .parent = parent,
                                                      .depth = stacks[id].depth},
                                1);
    }
    stack_tree_free(merged);
    return ids;
}

static int lighter_first(const void *left, const void *right, void *nodes)
{
    const struct method_node *a = (const struct method_node *)nodes + *(const uint32_t *)left;
    const struct method_node *b = (const struct method_node *)nodes + *(const uint32_t *)right;

    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    if (a->total.now != b->total.now)
        return a->total.now < b->total.now ? -1 : 1;
    if (a->total.base != b->total.base)
        return a->total.base < b->total.base ? -1 : 1;
    return strcmp(b->function->name, a->function->name);
}

static void link_children(struct method_node *nodes, uint32_t count)
{
    g_autoptr(GArray) order = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), count);

    for (uint32_t id = 1; id < count; id++)
        g_array_append_val(order, id);
    g_array_sort_with_data(order, lighter_first, nodes);
    for (guint i = 0; i < order->len; i++) {
        const uint32_t id = g_array_index(order, uint32_t, i);
        nodes[id].next_sibling = nodes[nodes[id].parent].first_child;
        nodes[nodes[id].parent].first_child = id;
    }
}

GArray *method_tree_new(const struct profile *profile)
{
    GArray *tree = g_array_new(FALSE, TRUE, sizeof(struct method_node));
    g_autofree uint32_t *ids = add_nodes(profile, tree);
    struct method_node *nodes = (struct method_node *)tree->data;

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        amounts_add_row(&nodes[ids[row->stack]].self, row);
    }
    for (uint32_t id = tree->len; id-- > 1;) {
        amounts_add(&nodes[id].total, &nodes[id].self);
        amounts_add(&nodes[nodes[id].parent].total, &nodes[id].total);
    }
    link_children(nodes, tree->len);
    return tree;
}

uint32_t method_tree_next(const struct method_node *nodes, uint32_t id, bool descends)
{
    if (descends && nodes[id].first_child)
        return nodes[id].first_child;
    while (id && !nodes[id].next_sibling)
        id = nodes[id].parent;
    return nodes[id].next_sibling;
}
