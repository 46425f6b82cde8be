#include "profile/method_tree.h"

#include <string.h>

#include "profile/hash.h"
#include "profile/path_ends.h"
#include "profile/source_files.h"

struct method_key {
    const char *name;
    const struct source_file *file;
    int32_t line;
};

static guint method_hash(const void *value)
{
    const struct method_key *key = value;

    return hash_finish(hash_add(g_str_hash(key->name) + (guint)key->line, key->file));
}

static gboolean method_equal(const void *left, const void *right)
{
    const struct method_key *a = left;
    const struct method_key *b = right;

    return a->file == b->file && a->line == b->line && g_str_equal(a->name, b->name);
}

static const char *with_last_directory(const char *path)
{
    const char *end = path_end_before(path, path_end_before(path, NULL));

    return end ? end : path;
}

// A successor is a guess. A name without a class, like `<top (required)>`, does not bear it out,
// and needs the same last directory, or other files that moved alike. A program has one `<main>`.
static const struct source_file *file_of(const struct source_files *files,
                                         const struct function *function)
{
    const struct source_file *file = source_files_find(files, function);

    return file->successor && (strpbrk(function->name, "#.") || file->moved_with_others ||
                               g_str_has_suffix(function->name, "<main>") ||
                               g_str_equal(with_last_directory(file->path),
                                           with_last_directory(file->successor->path)))
               ? file->successor
               : file;
}

const struct function **methods_of_stacks(const struct profile *profile)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    const struct function **methods = g_new0(const struct function *, size);
    g_autoptr(source_files_t) files = source_files_new(profile);
    g_autoptr(GHashTable) distinct = g_hash_table_new_full(method_hash, method_equal, g_free, NULL);
    g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);

    for (uint32_t id = 1; id < size; id++) {
        const struct function *function = stacks[id].frame->function;

        methods[id] = g_hash_table_lookup(by_function, function);
        if (methods[id])
            continue;

        // Only their lines tell a method's blocks apart, but lines move between a comparison's
        // sides.
        const bool goes_by_line =
            g_str_has_prefix(function->name, "block ") && !profile_is_comparison(profile);
        const char *name = source_path(function) == function->name ? FRAME_REQUIRE : function->name;
        const struct method_key key = {name, file_of(files, function),
                                       goes_by_line ? function->first_line : 0};
        if (!g_hash_table_contains(distinct, &key))
            g_hash_table_insert(distinct, g_memdup2(&key, sizeof(key)), (void *)function);
        methods[id] = g_hash_table_lookup(distinct, &key);
        g_hash_table_insert(by_function, (void *)function, (void *)methods[id]);
    }
    return methods;
}

// Copies the stacks into `merged` with a frame for each method. Returns each stack's id there.
static uint32_t *merge_by_method(const struct profile *profile, struct stack_tree *merged)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autoptr(GHashTable) frames =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
    uint32_t *ids = g_new0(uint32_t, size);

    for (uint32_t id = 1; id < size; id++) {
        const struct frame *frame = g_hash_table_lookup(frames, methods[id]);

        if (!frame) {
            frame = frame_get(methods[id], 0);
            g_hash_table_insert(frames, (void *)methods[id], (void *)frame);
        }
        ids[id] = stack_tree_push(merged, ids[stacks[id].parent], frame);
    }
    return ids;
}

// With children in the order of their ids, and no amounts. Returns the node of each stack.
static uint32_t *add_nodes(const struct profile *profile, struct method_tree *tree)
{
    struct stack_tree *merged = stack_tree_new();
    uint32_t *ids = merge_by_method(profile, merged);
    const struct stack_node *stacks = stack_tree_nodes(merged);

    tree->count = stack_tree_size(merged);
    tree->nodes = g_new0(struct method_node, tree->count);
    for (uint32_t id = tree->count; id-- > 1;) {
        struct method_node *node = &tree->nodes[id];

        node->function = stacks[id].frame->function;
        node->parent = stacks[id].parent;
        node->depth = stacks[id].depth;
        node->next_sibling = tree->nodes[node->parent].first_child;
        tree->nodes[node->parent].first_child = id;
    }
    stack_tree_free(merged);
    return ids;
}

// The first of the tree's amounts is 0. Each row then adds at most one self amount, and one total:
// that of the node where its stack ends or branches off.
static void add_amounts(const struct profile *profile, const uint32_t *ids,
                        struct method_tree *tree)
{
    struct method_node *nodes = tree->nodes;
    const struct amounts *none = tree->amounts =
        g_new0(struct amounts, 1 + 2 * MIN(profile_row_count(profile), tree->count));
    struct amounts *unused = tree->amounts + 1;

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        struct method_node *node = &nodes[ids[row->stack]];

        node->self = node->self ? node->self : unused++;
        amounts_add_row(tree->amounts + (node->self - none), row);
    }
    for (uint32_t id = tree->count; id-- > 0;) {
        struct method_node *node = &nodes[id];
        struct amounts *sum = NULL;

        node->total = node->self = node->self ? node->self : none;
        for (uint32_t child = node->first_child; child; child = nodes[child].next_sibling) {
            if (node->total == none) {
                node->total = nodes[child].total;
            } else if (nodes[child].total != none) {
                if (!sum) {
                    sum = unused++;
                    *sum = *node->total;
                }
                amounts_add(sum, nodes[child].total);
                node->total = sum;
            }
        }
    }
}

static int lighter_first(const void *left, const void *right, void *nodes)
{
    const struct method_node *a = (const struct method_node *)nodes + *(const uint32_t *)left;
    const struct method_node *b = (const struct method_node *)nodes + *(const uint32_t *)right;

    if (a->total->now != b->total->now)
        return a->total->now < b->total->now ? -1 : 1;
    if (a->total->base != b->total->base)
        return a->total->base < b->total->base ? -1 : 1;
    return strcmp(b->function->name, a->function->name);
}

static void sort_children(struct method_node *nodes, uint32_t count)
{
    g_autoptr(GArray) order = g_array_new(FALSE, FALSE, sizeof(uint32_t));

    for (uint32_t id = 0; id < count; id++) {
        if (!nodes[nodes[id].first_child].next_sibling)
            continue;
        g_array_set_size(order, 0);
        for (uint32_t child = nodes[id].first_child; child; child = nodes[child].next_sibling)
            g_array_append_val(order, child);
        g_array_sort_with_data(order, lighter_first, nodes);
        nodes[id].first_child = 0;
        for (guint i = 0; i < order->len; i++) {
            const uint32_t child = g_array_index(order, uint32_t, i);

            nodes[child].next_sibling = nodes[id].first_child;
            nodes[id].first_child = child;
        }
    }
}

struct method_tree method_tree_make(const struct profile *profile)
{
    struct method_tree tree = {0};
    g_autofree uint32_t *ids = add_nodes(profile, &tree);

    add_amounts(profile, ids, &tree);
    sort_children(tree.nodes, tree.count);
    return tree;
}

void method_tree_clear(struct method_tree *tree)
{
    g_clear_pointer(&tree->nodes, g_free);
    g_clear_pointer(&tree->amounts, g_free);
}

uint32_t method_tree_next(const struct method_node *nodes, uint32_t id, bool descends)
{
    if (descends && nodes[id].first_child)
        return nodes[id].first_child;
    while (id && !nodes[id].next_sibling)
        id = nodes[id].parent;
    return nodes[id].next_sibling;
}
