#include "inspect/heap/paths.h"

#include "profile/hash.h"

#define MAX_DEPTH    32
#define REPEAT       3 // frames, which must recur for a path to be folded
#define RECENT_STEPS 4096

struct holder_paths {
    struct stack_tree *tree;
    GArray *amounts; // of struct heap_amount, by path
    const struct frame *deeper;
    const struct frame *smaller;
    struct recent_step {
        const struct frame *frame;
        uint32_t parent;
        uint32_t path;
    } recent[RECENT_STEPS];
};

struct holder_paths *holder_paths_new(void)
{
    struct holder_paths *paths = g_new0(struct holder_paths, 1);

    paths->tree = stack_tree_new();
    paths->amounts = g_array_new(FALSE, TRUE, sizeof(struct heap_amount));
    paths->deeper = frame_get_marker("(deeper holders)");
    paths->smaller = frame_get_marker("(smaller holders)");
    return paths;
}

void holder_paths_free(struct holder_paths *paths)
{
    if (!paths)
        return;
    stack_tree_free(paths->tree);
    g_array_unref(paths->amounts);
    frame_unref(paths->deeper);
    frame_unref(paths->smaller);
    g_free(paths);
}

// The ancestor of `parent`, or itself, that ends as `parent` and `frame` would; or STACK_EMPTY.
static uint32_t find_repeat(const struct stack_node *nodes, uint32_t parent,
                            const struct frame *frame)
{
    for (uint32_t earlier = parent; nodes[earlier].depth >= REPEAT;
         earlier = nodes[earlier].parent) {
        uint32_t a = nodes[earlier].parent;
        uint32_t b = parent;
        int same = nodes[earlier].frame == frame;

        for (; same && same < REPEAT && nodes[a].frame == nodes[b].frame; same++) {
            a = nodes[a].parent;
            b = nodes[b].parent;
        }
        if (same == REPEAT)
            return earlier;
    }
    return STACK_EMPTY;
}

static uint32_t step(struct holder_paths *paths, uint32_t parent, const struct frame *frame,
                     bool may_fold)
{
    struct recent_step *recent = &paths->recent[(hash_add(parent, frame) >> 32) % RECENT_STEPS];

    if (recent->frame != frame || recent->parent != parent) {
        const uint32_t repeat =
            may_fold ? find_repeat(stack_tree_nodes(paths->tree), parent, frame) : STACK_EMPTY;

        *recent = (struct recent_step){
            frame, parent, repeat ? repeat : stack_tree_push(paths->tree, parent, frame)};
    }
    return recent->path;
}

static uint32_t within_depth(struct holder_paths *paths, uint32_t path)
{
    const struct stack_node *node = &stack_tree_nodes(paths->tree)[path];

    return node->depth == MAX_DEPTH      ? step(paths, path, paths->deeper, false)
           : node->depth > MAX_DEPTH + 1 ? node->parent
                                         : path;
}

uint32_t holder_paths_hold(struct holder_paths *paths, uint32_t parent, const struct frame *holder)
{
    if (!holder || stack_tree_nodes(paths->tree)[parent].depth > MAX_DEPTH)
        return parent;
    return within_depth(paths, step(paths, parent, holder, false));
}

uint32_t holder_paths_count(struct holder_paths *paths, uint32_t parent, const struct frame *klass,
                            struct heap_amount amount)
{
    const uint32_t path = step(paths, parent, klass, true);

    if (path >= paths->amounts->len)
        g_array_set_size(paths->amounts, stack_tree_size(paths->tree));
    heap_amount_add(&g_array_index(paths->amounts, struct heap_amount, path), amount);
    return within_depth(paths, path);
}

size_t holder_paths_memory(const struct holder_paths *paths)
{
    return stack_tree_memory(paths->tree) + paths->amounts->len * 2 * sizeof(struct heap_amount);
}

// The least power of two that no more than `limit` totals reach. Two readings then mostly fold the
// same paths, which matters to their difference.
static int64_t least_kept(const int64_t *totals, uint32_t count, uint32_t limit)
{
    uint32_t by_power[64] = {0};
    uint32_t kept = 0;

    for (uint32_t i = 1; i < count; i++)
        by_power[totals[i] > 0 ? g_bit_storage((gulong)totals[i]) - 1 : 0]++;
    for (int power = 61; power >= 0; power--) {
        kept += by_power[power];
        if (kept > limit)
            return INT64_C(2) << power;
    }
    return 0;
}

static void add_path(const struct holder_paths *paths, uint32_t path, const int64_t *totals,
                     int64_t least, struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(paths->tree);
    const struct heap_amount amount = g_array_index(paths->amounts, struct heap_amount, path);
    const struct frame *frames[MAX_DEPTH + 3] = {nodes[path].frame};
    g_autoptr(const_labels) labels =
        labels_get(&(struct label){"class", frames[0]->function->name}, 1);
    uint32_t holder = nodes[path].parent;
    uint32_t depth = 1;

    if (holder != STACK_EMPTY && totals[holder] < least)
        frames[depth++] = paths->smaller;
    while (holder != STACK_EMPTY && totals[holder] < least)
        holder = nodes[holder].parent;
    for (; holder != STACK_EMPTY; holder = nodes[holder].parent)
        frames[depth++] = nodes[holder].frame;
    profile_add(profile, &(struct sample){.count = amount.count,
                                          .weight = amount.bytes,
                                          .labels = labels,
                                          .depth = depth,
                                          .frames = frames});
}

void holder_paths_add_to(const struct holder_paths *paths, uint32_t limit, struct profile *profile)
{
    const struct stack_node *nodes = stack_tree_nodes(paths->tree);
    const uint32_t count = paths->amounts->len;
    g_autofree int64_t *totals = g_new0(int64_t, count + 1);

    for (uint32_t path = count; path-- > 1;) {
        totals[path] += g_array_index(paths->amounts, struct heap_amount, path).bytes;
        totals[nodes[path].parent] += totals[path];
    }

    const int64_t least = least_kept(totals, count, limit);
    for (uint32_t path = 1; path < count; path++) {
        if (g_array_index(paths->amounts, struct heap_amount, path).count)
            add_path(paths, path, totals, least, profile);
    }
}
