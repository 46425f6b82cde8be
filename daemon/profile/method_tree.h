// A profile's stacks without their lines, with the amounts at each node: what a flame graph shows.
#pragma once

#include "profile/amounts.h"

// The root is node 0, and a parent comes before its children. A link is 0 if there is none.
struct method_node {
    const struct function *function; // borrowed from the profile; NULL in the root
    uint32_t parent;
    uint32_t depth;
    uint32_t first_child; // the heaviest; siblings follow by weight, then by name
    uint32_t next_sibling;
    // Most nodes only call one other. They share its total, which more than halves a tree's memory.
    const struct amounts *self;
    const struct amounts *total;
};

typedef struct method_tree {
    struct method_node *nodes;
    uint32_t count;
    struct amounts *amounts; // what the nodes point at
} method_tree_t;

struct method_tree method_tree_make(const struct profile *profile);
void method_tree_clear(struct method_tree *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(method_tree_t, method_tree_clear)

// The node after `id` in depth-first order, or 0. Without `descends`, it skips those below `id`.
uint32_t method_tree_next(const struct method_node *nodes, uint32_t id, bool descends);

// For each of the profile's stacks, the function that stands for its leaf's method. Functions with
// one name in one source file are one method, since a deploy moves both directories and lines.
const struct function **methods_of_stacks(const struct profile *profile);
