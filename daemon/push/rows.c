#include "push/rows.h"

#include "push/server_limits.h"

#define ROOT_FRAMES 256
#define LEAF_FRAMES (PYROSCOPE_MAX_DEPTH - ROOT_FRAMES - 1)

void push_row_copy(struct profile *to, const struct profile *from, const struct profile_row *row)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(from));
    const bool is_cut = nodes[row->stack].depth > PYROSCOPE_MAX_DEPTH;
    const struct frame *middle = is_cut ? frame_get_marker(FRAME_TRUNCATED) : NULL;
    const struct frame *frames[PYROSCOPE_MAX_DEPTH];
    uint32_t depth = 0;

    for (uint32_t id = row->stack; id != STACK_EMPTY; id = nodes[id].parent) {
        if (!is_cut || depth < LEAF_FRAMES || nodes[id].depth <= ROOT_FRAMES)
            frames[depth++] = nodes[id].frame;
        else if (depth == LEAF_FRAMES)
            frames[depth++] = middle;
    }

    struct sample sample = profile_row_as_sample(row);
    sample.depth = depth;
    sample.frames = frames;
    profile_add(to, &sample);
    if (middle)
        frame_unref(middle);
}
