// The tree of methods, indented, with self and total amounts.
#include <stdlib.h>

#include "base/text.h"
#include "format/encoders.h"
#include "format/table.h"

#define MAX_LINES     100000
#define SMALLEST_PART 20000 // of the whole, in a tree with more nodes than that

static int64_t size_of(const struct method_node *node)
{
    return MAX(llabs(node->total.now), llabs(node->total.base));
}

static void append_node(GString *text, const struct profile *profile,
                        const struct method_node *node, const struct amounts *sum)
{
    table_append_amounts(text, profile, &node->self, &node->total, sum);
    g_string_append_printf(text, "%*s", (int)(node->depth - 1) * 2, "");
    text_append_printable(text, node->function->name);
    if (*node->function->file)
        table_append_place(g_string_append(text, "  "), node->function->file,
                           function_line(node->function));
    g_string_append_c(text, '\n');
}

GBytes *calltree_encode(const struct profile *profile,
                        G_GNUC_UNUSED const struct format_options *options)
{
    g_autoptr(GArray) tree = method_tree_new(profile);
    const struct method_node *nodes = (const struct method_node *)tree->data;
    const int64_t least = tree->len > MAX_LINES ? size_of(nodes) / SMALLEST_PART : 0;
    GString *text = g_string_new(NULL);

    table_append_heading(text, profile);
    if (least)
        g_string_append_printf(text, "Note: calls under 1/%d of the whole are left out\n",
                               SMALLEST_PART);
    table_append_titles(g_string_append_c(text, '\n'), profile);
    g_string_append(text, "Method\n");
    for (uint32_t id = nodes->first_child; id;) {
        const bool is_shown = size_of(&nodes[id]) >= least;
        if (is_shown)
            append_node(text, profile, &nodes[id], &nodes->total);
        id = method_tree_next(nodes, id, is_shown);
    }
    return g_string_free_to_bytes(text);
}
