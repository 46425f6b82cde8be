// Stacks as a prefix tree: a stack is its leaf frame and its caller's stack, so the long roots that
// the stacks of one program share are stored once.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "profile/frame.h"

// A stack's id is its node's index. A parent's id is lower than its children's.
#define STACK_EMPTY 0

struct stack_node {
    const struct frame *frame; // NULL in STACK_EMPTY alone
    uint32_t parent;
    uint32_t depth;
};

struct stack_tree;

struct stack_tree *stack_tree_new(void);
struct stack_tree *stack_tree_copy(const struct stack_tree *tree);
void stack_tree_free(struct stack_tree *tree);

// The stack `parent` with `frame` on top, added if it is new.
uint32_t stack_tree_push(struct stack_tree *tree, uint32_t parent, const struct frame *frame);
// The stack of `frames` (leaf first), added if it is new. STACK_EMPTY, with nothing added, if that
// would take the tree past `max_nodes`.
uint32_t stack_tree_insert(struct stack_tree *tree, const struct frame *const *frames,
                           uint32_t depth, uint32_t max_nodes);
// Removes all stacks but those for which `ids` is not 0, and their callers. `ids` becomes the new
// id of each, and STACK_EMPTY for those that went.
void stack_tree_keep(struct stack_tree *tree, uint32_t *ids);
bool stack_tree_matches(const struct stack_tree *tree, uint32_t stack,
                        const struct frame *const *frames, uint32_t depth);

// Both include STACK_EMPTY. The array moves when the tree grows.
uint32_t stack_tree_size(const struct stack_tree *tree);
const struct stack_node *stack_tree_nodes(const struct stack_tree *tree);
// A new array with each stack's place, by id, in an order where a stack is followed by all that
// begin with it. STACK_EMPTY's is 0.
uint32_t *stack_tree_places(const struct stack_tree *tree);
// Without the frames themselves.
size_t stack_tree_memory(const struct stack_tree *tree);
