// The tree of methods, indented, with self and total amounts.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "format/encoders.h"
#include "format/table.h"
#include "format/text_limit.h"

#define MAX_LINES     100000
#define SMALLEST_PART 20000 // of the whole, in a tree with more nodes than that

static int64_t size_of(const struct method_node *node)
{
    return MAX(llabs(node->total->now), llabs(node->total->base));
}

static void append_node(GString *text, const struct profile *profile,
                        const struct method_node *node, const struct amounts *sum)
{
    table_append_amounts(text, profile, node->self, node->total, sum);
    g_string_append_printf(text, "%*s", (int)(node->depth - 1) * 2, "");
    text_append_printable(text, node->function->name);
    if (*node->function->file)
        table_append_place(g_string_append(text, "  "), node->function->file,
                           function_line(node->function));
    g_string_append_c(text, '\n');
}

// The next node after `id` that is at least so large, or 0.
static uint32_t next_shown(const struct method_node *nodes, uint32_t id, int64_t least)
{
    id = method_tree_next(nodes, id, true);
    while (id && size_of(&nodes[id]) < least)
        id = method_tree_next(nodes, id, false);
    return id;
}

static bool is_within_text_limit(const struct method_node *nodes, int64_t least, struct sink *sink)
{
    uint64_t size = 0;

    for (uint32_t id = 0; (id = next_shown(nodes, id, least));) {
        const struct function *method = nodes[id].function;

        if (!text_limit_add(&size,
                            TABLE_AMOUNTS_WIDTH + (size_t)2 * nodes[id].depth +
                                strlen(method->name) + strlen(method->file),
                            sink))
            return false;
    }
    return true;
}

void calltree_write(const struct profile *profile,
                    G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    g_auto(method_tree_t) tree = method_tree_make(profile);
    const struct method_node *nodes = tree.nodes;
    const int64_t least = tree.count > MAX_LINES ? size_of(nodes) / SMALLEST_PART : 0;
    GString *text = sink->text;

    if (!is_within_text_limit(nodes, least, sink))
        return;
    table_append_heading(text, profile);
    if (least)
        g_string_append_printf(text, "Note: calls under 1/%d of the whole are left out\n",
                               SMALLEST_PART);
    table_append_titles(g_string_append_c(text, '\n'), profile);
    g_string_append(text, "Method\n");
    for (uint32_t id = 0; (id = next_shown(nodes, id, least)) && sink_drain(sink);)
        append_node(text, profile, &nodes[id], nodes->total);
}
