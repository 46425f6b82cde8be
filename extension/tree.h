// Finds and adds the nodes in a process's file.
#pragma once

#include "extension/protocol.h"

#define TREE_SLOTS (2 * CALL_MAX_NODES)

// Starts zeroed.
struct tree {
    struct call_file *file;
    __u32 slots[TREE_SLOTS]; // nodes by their hash; NODE_ROOT in a free one
};

void tree_start(struct tree *tree, struct call_file *file);
// NODE_TRUNCATED if the tree is full.
__u32 tree_caller(struct tree *tree, __u32 parent, __u32 code, __u32 offset);
// If the tree is full, one under NODE_TRUNCATED, and NODE_ROOT once the spare nodes are taken too.
__u32 tree_callee(struct tree *tree, __u32 parent, __u32 code, __u32 offset, __u32 context);
