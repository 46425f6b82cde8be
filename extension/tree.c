#include "extension/tree.h"

#include "bpf/walk/identity.h"

#define ORDINARY_NODES (CALL_MAX_NODES - CALL_SPARE_NODES)

void tree_start(struct tree *tree, struct call_file *file)
{
    tree->file = file;
    file->nodes[NODE_TRUNCATED].code = CODE_TRUNCATED;
    CALL_PUBLISH(file->node_count, NODE_FIRST_ADDED);
}

static bool is_same(const struct call_node *a, const struct call_node *b)
{
    return a->parent == b->parent && a->code == b->code && a->offset == b->offset &&
           a->context == b->context;
}

// NODE_ROOT if it is new, and there are `limit` already.
static inline __u32 find_or_add(struct tree *tree, const struct call_node *wanted, __u32 limit)
{
    struct call_file *file = tree->file;
    const __u64 hash = identity_mix(identity_mix(1, (__u64)wanted->parent << 32 | wanted->code),
                                    (__u64)wanted->offset << 32 | wanted->context);
    __u32 at = (hash >> 32) % TREE_SLOTS;

    for (; tree->slots[at] != NODE_ROOT; at = (at + 1) % TREE_SLOTS) {
        if (is_same(&file->nodes[tree->slots[at]], wanted))
            return tree->slots[at];
    }
    const __u32 added = file->node_count;
    if (added >= limit)
        return NODE_ROOT;
    file->nodes[added] = *wanted;
    CALL_PUBLISH(file->node_count, added + 1);
    tree->slots[at] = added;
    return added;
}

__u32 tree_caller(struct tree *tree, __u32 parent, __u32 code, __u32 offset)
{
    const struct call_node wanted = {parent, code, offset, 0, 0};

    return find_or_add(tree, &wanted, ORDINARY_NODES) ?: NODE_TRUNCATED;
}

__u32 tree_callee(struct tree *tree, __u32 parent, __u32 code, __u32 offset, __u32 context)
{
    struct call_node wanted = {parent, code, offset, context, 0};
    const __u32 node = find_or_add(tree, &wanted, ORDINARY_NODES);

    if (node != NODE_ROOT)
        return node;
    wanted.parent = NODE_TRUNCATED;
    return find_or_add(tree, &wanted, CALL_MAX_NODES);
}
