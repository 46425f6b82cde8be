// The tree of methods, indented, with self and total amounts.
//
// A Rails app's is hundreds of calls deep, and most of those only pass the work on. So it shows the
// largest calls that fit the limit, and one line stands for a run of such calls in libraries.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "format/encoders.h"
#include "format/table.h"
#include "format/text_limit.h"
#include "profile/origin.h"

#define DEFAULT_LINES 500
#define LEAST_LINES   10
#define SPARE_LINES   4
#define SHORTEST_RUN  3
#define PASSED_ON     0.95 // of a call's total
// Indentation starts over after so many levels.
#define LEVELS        16
#define NARROW_LEVELS 6
#define TINY_LEVELS   2

struct calltree {
    const struct method_node *nodes;
    const int64_t *changes; // by node: see find_changes()
    int64_t least;          // smaller calls are left out
    bool folds;
};

// A line, and where a walk over the lines is. It starts at the root.
struct line {
    uint32_t node; // of a run, the last
    uint32_t run;  // how many calls it stands for
    uint32_t level;
    GArray *levels; // of the callers' lines, by their nodes' depth
};

// A comparison is read for what changed, which may be a small part of the time. So there a call is
// as large as the largest change beyond noise at or below it. NULL if there is none at all.
static int64_t *find_changes(const struct method_tree *tree, const struct profile *profile)
{
    const double noise_limit = amounts_noise_limit(tree->count);
    g_autofree int64_t *changes = g_new0(int64_t, tree->count);

    for (uint32_t id = tree->count - 1; id > 0; id--) {
        const struct method_node *node = &tree->nodes[id];

        if (amounts_have_changed(node->total, profile, noise_limit))
            changes[id] = MAX(changes[id], llabs(node->total->now - node->total->base));
        changes[node->parent] = MAX(changes[node->parent], changes[id]);
    }
    return changes[0] ? g_steal_pointer(&changes) : NULL;
}

static int64_t size_of(const struct calltree *tree, uint32_t id)
{
    const struct amounts *total = tree->nodes[id].total;

    return tree->changes ? tree->changes[id] : MAX(llabs(total->now), llabs(total->base));
}

// 0 unless it has one that is shown, and that has nearly all of its amount.
static uint32_t sole_callee(const struct calltree *tree, uint32_t id)
{
    const struct method_node *nodes = tree->nodes;
    uint32_t found = 0;

    for (uint32_t child = nodes[id].first_child; child; child = nodes[child].next_sibling) {
        if (size_of(tree, child) < tree->least)
            continue;
        if (found)
            return 0;
        found = child;
    }
    return found && (double)size_of(tree, found) >= PASSED_ON * (double)size_of(tree, id) ? found
                                                                                          : 0;
}

static void fold_run(const struct calltree *tree, struct line *line)
{
    uint32_t last = line->node;
    uint32_t length = 0;

    for (uint32_t id = line->node, next;
         origin_of(tree->nodes[id].function) != ORIGIN_APP && *tree->nodes[id].function->file &&
         (next = sole_callee(tree, id));
         id = next, length++)
        last = id;
    if (length >= SHORTEST_RUN) {
        line->node = last;
        line->run = length;
    }
}

static bool next_line(const struct calltree *tree, struct line *line)
{
    const struct method_node *nodes = tree->nodes;
    uint32_t id = method_tree_next(nodes, line->node, true);

    while (id && size_of(tree, id) < tree->least)
        id = method_tree_next(nodes, id, false);
    if (!id)
        return false;
    line->node = id;
    line->run = 1;
    if (tree->folds)
        fold_run(tree, line);
    g_array_set_size(line->levels, nodes[line->node].depth + 1);
    line->level = g_array_index(line->levels, uint32_t, nodes[id].depth - 1);
    g_array_index(line->levels, uint32_t, nodes[line->node].depth) = line->level + 1;
    return true;
}

static struct line first_line(GArray *levels)
{
    return (struct line){.levels = g_array_set_size(levels, 1)};
}

static bool fits(const struct calltree *tree, uint32_t limit, GArray *levels)
{
    struct line line = first_line(levels);

    for (uint32_t count = 0; next_line(tree, &line); count++) {
        if (count == limit)
            return false;
    }
    return true;
}

// Fewer calls hardly ever make more lines, so halving finds about the most that fit.
static void choose_least(struct calltree *tree, uint32_t limit, GArray *levels)
{
    int64_t too_small = 0;
    int64_t enough = 1;

    if (fits(tree, limit, levels))
        return;
    tree->folds = true;
    if (fits(tree, limit, levels))
        return;
    for (uint32_t id = tree->nodes->first_child; id; id = tree->nodes[id].next_sibling)
        enough = MAX(enough, size_of(tree, id));
    while (enough - too_small > 1 + enough / 100) {
        tree->least = too_small + (enough - too_small) / 2;
        *(fits(tree, limit, levels) ? &enough : &too_small) = tree->least;
    }
    tree->least = enough;
}

static bool is_within_text_limit(const struct calltree *tree, GArray *levels, struct sink *sink)
{
    uint64_t size = 0;

    for (struct line line = first_line(levels); next_line(tree, &line);) {
        const struct function *method = tree->nodes[line.node].function;

        if (!text_limit_add(
                &size, TABLE_AMOUNTS_WIDTH + strlen(method->name) + strlen(method->file), sink))
            return false;
    }
    return true;
}

static void write_line(struct table *table, const struct method_node *nodes,
                       const struct line *line)
{
    const struct method_node *node = &nodes[line->node];
    const struct function *method = node->function;
    const uint32_t levels = !table->columns || table->columns >= TABLE_WIDE ? LEVELS
                            : table->columns >= TABLE_NARROW                ? NARROW_LEVELS
                                                                            : TINY_LEVELS;
    GString *text = table->sink->text;
    const size_t start = text->len;

    table_append_amounts(table, node->self, node->total, nodes->total);
    if (line->level >= levels)
        g_string_append_printf(text, "[%u] ", line->level / levels * levels);
    g_string_append_printf(text, "%*s", (int)(line->level % levels) * 2, "");
    if (line->run > 1)
        g_string_append_printf(text, "(+%u) ", line->run - 1);
    table_end_row(
        table, text->len - start,
        &(struct rank){.name = method->name, .file = method->file, .line = function_line(method)},
        0);
}

static uint32_t limit_of(const struct format_options *options, const struct table *table)
{
    if (options->view.limit || !options->rows)
        return options->view.limit ? options->view.limit : DEFAULT_LINES;
    return MAX(options->rows, table->lines + SPARE_LINES + LEAST_LINES) - table->lines -
           SPARE_LINES;
}

static void say_what_went(struct table *table, const struct calltree *tree)
{
    g_autofree char *least =
        amounts_format_now(&(struct amounts){.now = tree->least}, table->profile);
    g_autofree char *small =
        !tree->changes ? g_strdup_printf("calls under %s are left out, and ", least)
        : tree->least > 1
            ? g_strdup_printf("only calls that lead to a change of %s or more are shown, and ",
                              least)
            : g_strdup("only calls that lead to a change beyond noise are shown, and ");
    g_autofree char *note =
        g_strdup_printf("Note: %s(+N) stands for N callers in libraries; a limit of 0 shows all",
                        tree->least ? small : "");

    if (tree->folds)
        table_write_text(table, note);
}

void calltree_write(const struct profile *profile, const struct format_options *options,
                    struct sink *sink)
{
    g_auto(table_t) table = {.profile = profile, .sink = sink, .columns = options->columns};

    table_shorten_paths(&table);

    g_auto(method_tree_t) methods = method_tree_make(profile);
    g_autoptr(GArray) levels = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    g_autofree int64_t *changes =
        profile_is_comparison(profile) ? find_changes(&methods, profile) : NULL;
    struct calltree tree = {.nodes = methods.nodes, .changes = changes};

    table_write_heading(&table);

    // The note may take two lines.
    table.lines += 2;
    uint32_t limit = limit_of(options, &table);
    choose_least(&tree, limit, levels);
    if (!is_within_text_limit(&tree, levels, sink))
        return;
    say_what_went(&table, &tree);
    table_write_text(&table, "");
    table_end_row(&table, table_append_titles(&table), &(struct rank){.name = "Method", .file = ""},
                  0);
    for (struct line line = first_line(levels);
         limit-- > 0 && next_line(&tree, &line) && sink_drain(sink);)
        write_line(&table, tree.nodes, &line);
}
