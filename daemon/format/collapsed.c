// Stacks as lines of names with a number. A comparison has two: the base's, then the profile's.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "format/encoders.h"
#include "format/text_limit.h"

#define NS_PER_US 1000

// The format has no escaping, so whatever would read as its syntax is replaced.
static char *safe_name(const char *name)
{
    g_autofree char *copy = g_strdup(name);

    g_strdelimit(copy, ";", ':');
    g_strdelimit(copy, "\r\n", ' ');

    // A number after a leaf's last space would be taken for a count.
    char *space = strrchr(g_strchomp(copy), ' ');
    if (space && g_ascii_isdigit(space[1]) && space[1 + strspn(space + 1, "0123456789.")] == '\0')
        *space = '_';
    return text_printable(copy);
}

// Copies `stacks` into `named` without files and lines, so that stacks which print alike become
// one. Returns each stack's id there.
static uint32_t *merge_by_name(const struct stack_tree *stacks, struct stack_tree *named)
{
    g_autoptr(GHashTable) name_frames =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)frame_unref);
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    const uint32_t size = stack_tree_size(stacks);
    uint32_t *named_ids = g_new0(uint32_t, size);

    for (uint32_t id = 1; id < size; id++) {
        const struct function *function = nodes[id].frame->function;
        const struct frame *frame = g_hash_table_lookup(name_frames, function);
        if (!frame) {
            g_autofree char *name = safe_name(function->name);
            frame = frame_get_marker(name);
            g_hash_table_insert(name_frames, (void *)function, (void *)frame);
        }
        named_ids[id] = stack_tree_push(named, named_ids[nodes[id].parent], frame);
    }
    return named_ids;
}

struct lines {
    const struct stack_node *nodes;
    uint32_t count;
    // By node:
    const int64_t *counts;
    const int64_t *base; // NULL unless it is a comparison
    size_t *widths;      // of its names, each with a separator
};

static bool has_line(const struct lines *lines, uint32_t id)
{
    return lines->counts[id] != 0 || (lines->base && lines->base[id] != 0);
}

// Fills in the widths.
static bool measure_lines(const struct lines *lines, struct sink *sink)
{
    uint64_t size = 0;

    for (uint32_t id = 1; id < lines->count; id++) {
        const struct stack_node *node = &lines->nodes[id];

        lines->widths[id] = lines->widths[node->parent] + strlen(node->frame->function->name) + 1;
        if (has_line(lines, id) && !text_limit_add(&size, lines->widths[id], sink))
            return false;
    }
    return true;
}

// One line can be longer than a chunk. `path` is room for its nodes.
static void write_line(const struct lines *lines, uint32_t leaf, GArray *path, struct sink *sink)
{
    const struct stack_node *nodes = lines->nodes;
    const uint32_t depth = nodes[leaf].depth;
    uint32_t *ids = &g_array_index(g_array_set_size(path, depth + 1), uint32_t, 0);

    ids[depth] = leaf;
    for (uint32_t i = depth; i > 0; i--)
        ids[i - 1] = nodes[ids[i]].parent;
    for (uint32_t i = 1; i <= depth && sink_drain(sink); i++) {
        g_string_append_len(sink->text, nodes[ids[i]].frame->function->name,
                            (gssize)(lines->widths[ids[i]] - lines->widths[ids[i - 1]] - 1));
        g_string_append_c(sink->text, i == depth ? ' ' : ';');
    }
    if (lines->base) {
        sink_append_integer(sink, lines->base[leaf]);
        g_string_append_c(sink->text, ' ');
    }
    sink_append_integer(sink, lines->counts[leaf]);
    g_string_append_c(sink->text, '\n');
}

static void write_lines(const struct stack_tree *named, const int64_t *counts, const int64_t *base,
                        struct sink *sink)
{
    g_autofree size_t *widths = g_new0(size_t, stack_tree_size(named));
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    const struct lines lines = {stack_tree_nodes(named), stack_tree_size(named), counts, base,
                                widths};

    if (!measure_lines(&lines, sink))
        return;
    for (uint32_t id = 1; id < lines.count && !sink->error; id++) {
        if (has_line(&lines, id))
            write_line(&lines, id, path, sink);
    }
}

// Rounded only once merged, and never down to nothing.
static void round_to_microseconds(int64_t *values, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const int64_t size = MAX((llabs(values[i]) + NS_PER_US / 2) / NS_PER_US, 1);

        if (values[i] != 0)
            values[i] = values[i] < 0 ? -size : size;
    }
}

void collapsed_write(const struct profile *profile,
                     G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    const struct profile_type *type = profile_header(profile)->type;
    const bool is_by_count = type->is_periodic && !profile_lacks_counts(profile);
    struct stack_tree *named = stack_tree_new();
    g_autofree uint32_t *named_ids = merge_by_name(profile_stacks(profile), named);
    g_autofree int64_t *counts = g_new0(int64_t, stack_tree_size(named));
    g_autofree int64_t *base = g_new0(int64_t, stack_tree_size(named));

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const int64_t value = is_by_count || !type->weight.name ? row->count : row->weight;

        if (profile_row_is_base(row))
            base[named_ids[row->stack]] -= value;
        else
            counts[named_ids[row->stack]] += value;
    }
    if (!is_by_count && profile_type_is_time(type)) {
        round_to_microseconds(counts, stack_tree_size(named));
        round_to_microseconds(base, stack_tree_size(named));
    }

    write_lines(named, counts, profile_is_comparison(profile) ? base : NULL, sink);
    stack_tree_free(named);
}
