// For KCachegrind and callgrind_annotate. A call's count is its samples, since calls are not
// counted.
#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "format/encoders.h"
#include "profile/hash.h"
#include "profile/method_tree.h"

// What a line costs by itself or, with a callee, in its calls of that.
struct cost {
    const struct function *method;
    const struct function *callee;
    int32_t line;
    int64_t count;
    struct amounts amounts;
    struct amounts decreases; // apart and positive, since the format has no negative costs
};

struct writer {
    GString *text;
    bool has_base;
    bool has_decreases;
    GHashTable *file_ids;
    GHashTable *name_ids;
};

static guint cost_hash(const void *value)
{
    const struct cost *cost = value;

    return hash_finish(hash_add(hash_add((uint32_t)cost->line, cost->method), cost->callee));
}

static gboolean cost_equal(const void *left, const void *right)
{
    const struct cost *a = left;
    const struct cost *b = right;

    return a->method == b->method && a->callee == b->callee && a->line == b->line;
}

static void add_amounts(struct cost *cost, const struct cost *more)
{
    cost->count += more->count;
    amounts_add(&cost->amounts, &more->amounts);
    amounts_add(&cost->decreases, &more->decreases);
}

static struct cost cost_of_row(const struct profile_row *row)
{
    struct amounts all = {0};

    amounts_add_row(&all, row);
    return (struct cost){
        .count = llabs(row->count),
        .amounts = {.now = MAX(all.now, 0), .base = MAX(all.base, 0)},
        .decreases = {.now = MAX(-all.now, 0), .base = MAX(-all.base, 0)},
    };
}

static void add_cost(GPtrArray *costs, GHashTable *index, const struct cost *more)
{
    struct cost *cost = g_hash_table_lookup(index, more);

    if (cost) {
        add_amounts(cost, more);
    } else {
        g_ptr_array_add(costs, g_memdup2(more, sizeof(*more)));
        g_hash_table_add(index, costs->pdata[costs->len - 1]);
    }
}

static GPtrArray *gather_costs(const struct profile *profile, struct cost *sum)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autofree struct cost *below = g_new0(struct cost, size);
    g_autoptr(GHashTable) index = g_hash_table_new(cost_hash, cost_equal);
    GPtrArray *costs = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        struct cost own = cost_of_row(row);

        own.method = methods[row->stack];
        own.line = stacks[row->stack].frame->line;
        add_cost(costs, index, &own);
        add_amounts(&below[row->stack], &own);
    }
    for (uint32_t id = size; id-- > 1;) {
        const uint32_t parent = stacks[id].parent;

        add_amounts(&below[parent], &below[id]);
        if (parent != STACK_EMPTY)
            add_cost(costs, index,
                     &(struct cost){methods[parent], methods[id], stacks[parent].frame->line,
                                    below[id].count, below[id].amounts, below[id].decreases});
    }
    *sum = below[STACK_EMPTY];
    return costs;
}

// A name is written once, with a number that stands for `owner` from then on. KCachegrind ties a
// function's number to its first file, so namesakes need one each.
static void append_name(GString *text, GHashTable *ids, const char *key, const void *owner,
                        const char *name)
{
    const guint id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, owner));

    g_string_append_printf(text, "%s=(%u)", key, id ? id : g_hash_table_size(ids) + 1);
    if (!id) {
        g_hash_table_insert(ids, (void *)owner, GUINT_TO_POINTER(g_hash_table_size(ids) + 1));
        text_append_printable(g_string_append_c(text, ' '), *name ? name : "???");
    }
    g_string_append_c(text, '\n');
}

static void append_amounts(const struct writer *writer, const struct cost *cost)
{
    const struct amounts *const kinds[] = {&cost->amounts, &cost->decreases};

    for (size_t i = 0; i < (writer->has_decreases ? 2 : 1); i++) {
        g_string_append_printf(writer->text, " %" PRId64, kinds[i]->now);
        if (writer->has_base)
            g_string_append_printf(writer->text, " %" PRId64, kinds[i]->base);
    }
    g_string_append_c(writer->text, '\n');
}

static void append_cost(const struct writer *writer, const struct cost *cost, bool starts_method)
{
    if (starts_method) {
        append_name(g_string_append_c(writer->text, '\n'), writer->file_ids, "fl",
                    cost->method->file, cost->method->file);
        append_name(writer->text, writer->name_ids, "fn", cost->method, cost->method->name);
    }
    if (cost->callee) {
        append_name(writer->text, writer->file_ids, "cfi", cost->callee->file, cost->callee->file);
        append_name(writer->text, writer->name_ids, "cfn", cost->callee, cost->callee->name);
        g_string_append_printf(writer->text, "calls=%" PRId64 " %d\n", MAX(cost->count, 1),
                               MAX(cost->callee->first_line, 0));
    }
    // A minus sign would mean so many lines before the last one.
    g_string_append_printf(writer->text, "%d", MAX(cost->line, 0));
    append_amounts(writer, cost);
}

static int by_method(const void *left, const void *right)
{
    const struct function *a = (*(struct cost *const *)left)->method;
    const struct function *b = (*(struct cost *const *)right)->method;
    const int order = g_strcmp0(a->file, b->file);

    return order ? order : g_strcmp0(a->name, b->name);
}

GBytes *callgrind_encode(const struct profile *profile,
                         G_GNUC_UNUSED const struct format_options *options)
{
    const struct value_type *measure = profile_type_measure(profile_header(profile)->type);
    g_autofree char *event = g_strcanon(g_strconcat(measure->name, "_", measure->unit, NULL),
                                        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    g_autoptr(GHashTable) file_ids = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) name_ids = g_hash_table_new(NULL, NULL);
    struct cost sum;
    g_autoptr(GPtrArray) costs = gather_costs(profile, &sum);
    const struct writer writer = {g_string_new(NULL), profile_is_comparison(profile),
                                  profile_has_decreases(profile), file_ids, name_ids};
    const struct function *method = NULL;

    g_string_printf(writer.text,
                    "# callgrind format\nversion: 1\ncreator: rbloupe " RBLOUPE_VERSION
                    "\ncmd: ruby\npositions: line\nevents: %s%s%s%s\nsummary:",
                    event, writer.has_base ? " base" : "", writer.has_decreases ? " decrease" : "",
                    writer.has_decreases && writer.has_base ? " base_decrease" : "");
    append_amounts(&writer, &sum);
    g_ptr_array_sort(costs, by_method);
    for (guint i = 0; i < costs->len; i++) {
        const struct cost *cost = costs->pdata[i];
        append_cost(&writer, cost, cost->method != method);
        method = cost->method;
    }
    return g_string_free_to_bytes(writer.text);
}
