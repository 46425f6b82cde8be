#include "profile/stack_tree.h"

#include <string.h>

#include <glib.h>

#include "profile/hash.h"

#define INITIAL_CAPACITY 256
#define RECENT_DEPTH     256

// The index is open-addressed and holds bare ids: a GHashTable would double the size of a node,
// and nodes are most of a profile's memory.
struct stack_tree {
    struct stack_node *nodes;
    uint32_t size;
    uint32_t capacity; // a power of two
    uint32_t *index;   // 2 * capacity slots; STACK_EMPTY marks a free one
    // The last node found at each depth. Stacks share their roots, and a slot is a cache miss.
    uint32_t recent[RECENT_DEPTH];
};

struct stack_tree *stack_tree_new(void)
{
    struct stack_tree *tree = g_new(struct stack_tree, 1);

    *tree = (struct stack_tree){
        .nodes = g_new0(struct stack_node, INITIAL_CAPACITY),
        .size = 1,
        .capacity = INITIAL_CAPACITY,
        .index = g_new0(uint32_t, (size_t)2 * INITIAL_CAPACITY),
    };
    return tree;
}

struct stack_tree *stack_tree_copy(const struct stack_tree *tree)
{
    struct stack_tree *copy = g_memdup2(tree, sizeof(*tree));

    copy->nodes = g_new0(struct stack_node, tree->capacity);
    copy->index = g_memdup2(tree->index, sizeof(*tree->index) * 2 * tree->capacity);
    for (uint32_t id = 1; id < tree->size; id++) {
        copy->nodes[id] = tree->nodes[id];
        frame_ref(tree->nodes[id].frame);
    }
    return copy;
}

void stack_tree_free(struct stack_tree *tree)
{
    if (!tree)
        return;
    for (uint32_t id = 1; id < tree->size; id++)
        frame_unref(tree->nodes[id].frame);
    g_free(tree->nodes);
    g_free(tree->index);
    g_free(tree);
}

// The slot that holds this node, or else the free one where it belongs.
static uint32_t *find_slot(const struct stack_tree *tree, uint32_t parent,
                           const struct frame *frame)
{
    const uint32_t mask = 2 * tree->capacity - 1;

    for (uint32_t at = hash_finish(hash_add(parent, frame));; at++) {
        uint32_t *slot = &tree->index[at & mask];
        const struct stack_node *node = &tree->nodes[*slot];
        if (*slot == STACK_EMPTY || (node->parent == parent && node->frame == frame))
            return slot;
    }
}

static void resize(struct stack_tree *tree, uint32_t capacity)
{
    tree->capacity = capacity;
    tree->nodes = g_renew(struct stack_node, tree->nodes, tree->capacity);
    g_free(tree->index);
    tree->index = g_new0(uint32_t, (size_t)2 * tree->capacity);
    for (uint32_t id = 1; id < tree->size; id++)
        *find_slot(tree, tree->nodes[id].parent, tree->nodes[id].frame) = id;
}

uint32_t stack_tree_push(struct stack_tree *tree, uint32_t parent, const struct frame *frame)
{
    const uint32_t next = parent + 1;

    // Most callers have one callee, which was added right after them.
    if (next < tree->size && tree->nodes[next].frame == frame && tree->nodes[next].parent == parent)
        return next;
    if (tree->size == tree->capacity)
        resize(tree, 2 * tree->capacity);

    uint32_t *slot = find_slot(tree, parent, frame);
    if (*slot == STACK_EMPTY) {
        *slot = tree->size++;
        tree->nodes[*slot] = (struct stack_node){
            .frame = frame_ref(frame),
            .parent = parent,
            .depth = tree->nodes[parent].depth + 1,
        };
    }
    return *slot;
}

static uint32_t find_child(struct stack_tree *tree, uint32_t parent, uint32_t depth,
                           const struct frame *frame)
{
    uint32_t *recent = &tree->recent[depth % RECENT_DEPTH];

    if (tree->nodes[*recent].frame != frame || tree->nodes[*recent].parent != parent)
        *recent = *find_slot(tree, parent, frame);
    return *recent;
}

uint32_t stack_tree_insert(struct stack_tree *tree, const struct frame *const *frames,
                           uint32_t depth, uint32_t max_nodes)
{
    uint32_t stack = STACK_EMPTY;
    uint32_t missing = depth;

    for (; missing > 0; missing--) {
        const uint32_t child = find_child(tree, stack, depth - missing, frames[missing - 1]);
        if (child == STACK_EMPTY)
            break;
        stack = child;
    }
    if (missing > 0 && tree->size - 1 + missing > max_nodes)
        return STACK_EMPTY;
    for (; missing > 0; missing--)
        stack = stack_tree_push(tree, stack, frames[missing - 1]);
    return stack;
}

void stack_tree_keep(struct stack_tree *tree, uint32_t *ids)
{
    const uint32_t size = tree->size;

    for (uint32_t id = size - 1; id > 0; id--)
        ids[tree->nodes[id].parent] |= ids[id];
    ids[STACK_EMPTY] = STACK_EMPTY;
    tree->size = 1;
    for (uint32_t id = 1; id < size; id++) {
        const struct stack_node node = tree->nodes[id];

        if (!ids[id]) {
            frame_unref(node.frame);
            continue;
        }
        ids[id] = tree->size++;
        tree->nodes[ids[id]] = (struct stack_node){node.frame, ids[node.parent], node.depth};
    }
    memset(tree->recent, 0, sizeof(tree->recent));
    resize(tree, tree->capacity);
}

bool stack_tree_matches(const struct stack_tree *tree, uint32_t stack,
                        const struct frame *const *frames, uint32_t depth)
{
    if (tree->nodes[stack].depth != depth)
        return false;
    for (uint32_t i = 0; i < depth; i++) {
        if (tree->nodes[stack].frame != frames[i])
            return false;
        stack = tree->nodes[stack].parent;
    }
    return true;
}

uint32_t stack_tree_size(const struct stack_tree *tree)
{
    return tree->size;
}

const struct stack_node *stack_tree_nodes(const struct stack_tree *tree)
{
    return tree->nodes;
}

uint32_t *stack_tree_places(const struct stack_tree *tree)
{
    uint32_t *places = g_new0(uint32_t, tree->size);
    // First how many stacks lie below each, and once it has its place, the next that is free there.
    g_autofree uint32_t *below = g_new0(uint32_t, tree->size);

    for (uint32_t id = tree->size - 1; id > 0; id--)
        below[tree->nodes[id].parent] += below[id] + 1;
    below[STACK_EMPTY] = 1;
    for (uint32_t id = 1; id < tree->size; id++) {
        uint32_t *next = &below[tree->nodes[id].parent];

        places[id] = *next;
        *next += below[id] + 1;
        below[id] = places[id] + 1;
    }
    return places;
}

size_t stack_tree_memory(const struct stack_tree *tree)
{
    return tree->size * sizeof(*tree->nodes) + sizeof(*tree->index) * 2 * tree->capacity;
}
