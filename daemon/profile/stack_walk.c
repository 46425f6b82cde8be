#include "profile/stack_walk.h"

// What is still to visit at a stack; 0 ends each list. A walk uses its lists up, which leaves them
// ready for the next.
struct links {
    uint32_t first_child;
    uint32_t next_sibling;
    uint32_t first_row; // an index plus one
};

struct stack_walk {
    const struct profile *profile;
    const struct stack_node *nodes;
    struct links *links; // by stack
    uint32_t *next_rows; // by row
    uint32_t at;
};

struct stack_walk *stack_walk_new(const struct profile *profile)
{
    struct stack_walk *walk = g_new(struct stack_walk, 1);

    *walk = (struct stack_walk){
        .profile = profile,
        .nodes = stack_tree_nodes(profile_stacks(profile)),
        .links = g_new0(struct links, stack_tree_size(profile_stacks(profile))),
        .next_rows = g_new(uint32_t, profile_row_count(profile)),
    };
    return walk;
}

void stack_walk_free(struct stack_walk *walk)
{
    g_free(walk->links);
    g_free(walk->next_rows);
    g_free(walk);
}

static bool is_linked(const struct links *links)
{
    return links->first_child || links->first_row;
}

static void link_row(struct stack_walk *walk, uint32_t row)
{
    uint32_t id = profile_row(walk->profile, row)->stack;
    bool was_linked = is_linked(&walk->links[id]);

    walk->next_rows[row] = walk->links[id].first_row;
    walk->links[id].first_row = row + 1;
    for (; id != STACK_EMPTY && !was_linked; id = walk->nodes[id].parent) {
        struct links *parent = &walk->links[walk->nodes[id].parent];

        was_linked = is_linked(parent);
        walk->links[id].next_sibling = parent->first_child;
        parent->first_child = id;
    }
}

// From the last, since each goes to the front of its lists.
void stack_walk_start(struct stack_walk *walk, const struct row_list *rows)
{
    for (size_t i = rows ? rows->count : profile_row_count(walk->profile); i-- > 0;)
        link_row(walk, rows ? rows->rows[i] : (uint32_t)i);
}

bool stack_walk_next(struct stack_walk *walk, struct stack_step *step)
{
    struct links *links = &walk->links[walk->at];

    if (links->first_row) {
        const uint32_t row = links->first_row - 1;

        links->first_row = walk->next_rows[row];
        *step = (struct stack_step){STEP_ROW, walk->at, profile_row(walk->profile, row)};
    } else if (links->first_child) {
        walk->at = links->first_child;
        links->first_child = walk->links[walk->at].next_sibling;
        *step = (struct stack_step){.kind = STEP_ENTER, .stack = walk->at};
    } else if (walk->at != STACK_EMPTY) {
        *step = (struct stack_step){.kind = STEP_LEAVE, .stack = walk->at};
        walk->at = walk->nodes[walk->at].parent;
    } else {
        return false;
    }
    return true;
}
