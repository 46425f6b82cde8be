// Stacks as lines of names with a number. A comparison has two: the base's, then the profile's.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "format/encoders.h"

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

// The tree is walked from the leaf, so the line is filled in from its end.
static void append_stack(GString *text, const struct stack_node *nodes, const size_t *widths,
                         uint32_t stack)
{
    const size_t start = text->len;

    g_string_set_size(text, start + widths[stack]);
    for (uint32_t id = stack; id != STACK_EMPTY; id = nodes[id].parent) {
        const size_t offset = widths[nodes[id].parent];
        memcpy(text->str + start + offset, nodes[id].frame->function->name,
               widths[id] - offset - 1);
        text->str[start + widths[id] - 1] = id == stack ? ' ' : ';';
    }
}

static GBytes *print_stacks(const struct stack_tree *named, const int64_t *counts,
                            const int64_t *base)
{
    const struct stack_node *nodes = stack_tree_nodes(named);
    const uint32_t size = stack_tree_size(named);
    g_autofree size_t *widths = g_new0(size_t, size); // of its names, each with a separator
    GString *text = g_string_new(NULL);

    for (uint32_t id = 1; id < size; id++) {
        widths[id] = widths[nodes[id].parent] + strlen(nodes[id].frame->function->name) + 1;
        if (counts[id] == 0 && (!base || base[id] == 0))
            continue;
        append_stack(text, nodes, widths, id);
        if (base)
            g_string_append_printf(text, "%" PRId64 " ", base[id]);
        g_string_append_printf(text, "%" PRId64 "\n", counts[id]);
    }
    return g_string_free_to_bytes(text);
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

GBytes *collapsed_encode(const struct profile *profile,
                         G_GNUC_UNUSED const struct format_options *options)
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

    GBytes *text = print_stacks(named, counts, profile_is_comparison(profile) ? base : NULL);
    stack_tree_free(named);
    return text;
}
