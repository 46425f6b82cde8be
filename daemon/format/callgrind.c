// For KCachegrind and callgrind_annotate. A call's count is its samples, since calls are not
// counted.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "format/encoders.h"
#include "profile/method_tree.h"

struct cost {
    int64_t count;
    int64_t now;
    int64_t base;
    // Apart and positive, since the format has no negative costs:
    int64_t now_decrease;
    int64_t base_decrease;
};

// A row's cost at a line or, with a callee, that of a stack's call from there. Methods are given by
// their numbers, which are in the order of writing, and start at 1.
struct site {
    uint32_t method;
    int32_t line;
    uint32_t callee;
    uint32_t source; // the row, or the stack
};

struct writer {
    const struct profile *profile;
    GString *text;
    bool has_base;
    bool has_decreases;
    GPtrArray *methods; // by their numbers less one
    GHashTable *file_ids;
    GHashTable *name_ids;
};

static void add_cost(struct cost *cost, struct cost more)
{
    cost->count += more.count;
    cost->now += more.now;
    cost->base += more.base;
    cost->now_decrease += more.now_decrease;
    cost->base_decrease += more.base_decrease;
}

static struct cost cost_of_row(const struct profile_row *row)
{
    const bool is_base = profile_row_is_base(row);
    const int64_t now = is_base ? 0 : row->weight;
    const int64_t base = is_base ? -row->weight : 0;

    return (struct cost){llabs(row->count), MAX(now, 0), MAX(base, 0), MAX(-now, 0), MAX(-base, 0)};
}

// Of each stack, with all that it calls.
static struct cost *costs_of_stacks(const struct profile *profile)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    struct cost *costs = g_new0(struct cost, size);

    for (size_t i = 0; i < profile_row_count(profile); i++)
        add_cost(&costs[profile_row(profile, i)->stack], cost_of_row(profile_row(profile, i)));
    for (uint32_t id = size; id-- > 1;)
        add_cost(&costs[stacks[id].parent], costs[id]);
    return costs;
}

static int by_file_and_name(const void *left, const void *right)
{
    const struct function *a = *(const struct function *const *)left;
    const struct function *b = *(const struct function *const *)right;
    const int order = strcmp(a->file, b->file);

    return order ? order : strcmp(a->name, b->name);
}

// Fills `sorted`, and returns the number of each stack's method.
static uint32_t *number_methods(const struct profile *profile, GPtrArray *sorted)
{
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autoptr(GHashTable) by_method = g_hash_table_new(NULL, NULL);
    uint32_t *numbers = g_new0(uint32_t, size);

    for (uint32_t id = 1; id < size; id++) {
        if (g_hash_table_add(by_method, (void *)methods[id]))
            g_ptr_array_add(sorted, (void *)methods[id]);
    }
    g_ptr_array_sort(sorted, by_file_and_name);
    for (guint i = 0; i < sorted->len; i++)
        g_hash_table_insert(by_method, sorted->pdata[i], GUINT_TO_POINTER(i + 1));
    for (uint32_t id = 1; id < size; id++)
        numbers[id] = GPOINTER_TO_UINT(g_hash_table_lookup(by_method, methods[id]));
    return numbers;
}

// A method's own costs come before its calls.
static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left;
    const struct site *b = right;

    if (a->method != b->method)
        return a->method < b->method ? -1 : 1;
    if (a->callee != b->callee)
        return a->callee < b->callee ? -1 : 1;
    return (a->line > b->line) - (a->line < b->line);
}

// An array of struct site, in which those that are one line of the output come together.
static GArray *sorted_sites(const struct profile *profile, GPtrArray *methods)
{
    const struct stack_node *stacks = stack_tree_nodes(profile_stacks(profile));
    g_autofree uint32_t *numbers = number_methods(profile, methods);
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct site));

    for (uint32_t i = 0; i < profile_row_count(profile); i++) {
        const uint32_t stack = profile_row(profile, i)->stack;

        g_array_append_vals(sites, &(struct site){numbers[stack], stacks[stack].frame->line, 0, i},
                            1);
    }
    for (uint32_t id = 1; id < stack_tree_size(profile_stacks(profile)); id++) {
        const uint32_t caller = stacks[id].parent;

        if (caller != STACK_EMPTY)
            g_array_append_vals(
                sites, &(struct site){numbers[caller], stacks[caller].frame->line, numbers[id], id},
                1);
    }
    g_array_sort(sites, compare_sites);
    return sites;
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
    const int64_t kinds[][2] = {{cost->now, cost->base}, {cost->now_decrease, cost->base_decrease}};

    for (size_t i = 0; i < (writer->has_decreases ? 2 : 1); i++) {
        g_string_append_printf(writer->text, " %" PRId64, kinds[i][0]);
        if (writer->has_base)
            g_string_append_printf(writer->text, " %" PRId64, kinds[i][1]);
    }
    g_string_append_c(writer->text, '\n');
}

static void append_method(const struct writer *writer, const struct function *method)
{
    append_name(g_string_append_c(writer->text, '\n'), writer->file_ids, "fl", method->file,
                method->file);
    append_name(writer->text, writer->name_ids, "fn", method, method->name);
}

static void append_cost(const struct writer *writer, const struct site *site,
                        const struct cost *cost)
{
    if (site->callee) {
        const struct function *callee = writer->methods->pdata[site->callee - 1];

        append_name(writer->text, writer->file_ids, "cfi", callee->file, callee->file);
        append_name(writer->text, writer->name_ids, "cfn", callee, callee->name);
        g_string_append_printf(writer->text, "calls=%" PRId64 " %d\n", MAX(cost->count, 1),
                               MAX(callee->first_line, 0));
    }
    // A minus sign would mean so many lines before the last one.
    g_string_append_printf(writer->text, "%d", MAX(site->line, 0));
    append_amounts(writer, cost);
}

static void write_sites(const struct writer *writer, const GArray *sorted,
                        const struct cost *stack_costs, struct sink *sink)
{
    const struct site *sites = (const struct site *)sorted->data;
    struct cost cost = {0};

    for (guint i = 0; i < sorted->len && sink_drain(sink); i++) {
        const struct site *site = &sites[i];

        if (i == 0 || site[-1].method != site->method)
            append_method(writer, writer->methods->pdata[site->method - 1]);
        add_cost(&cost, site->callee ? stack_costs[site->source]
                                     : cost_of_row(profile_row(writer->profile, site->source)));
        if (i + 1 == sorted->len || compare_sites(site, site + 1) != 0) {
            append_cost(writer, site, &cost);
            cost = (struct cost){0};
        }
    }
}

void callgrind_write(const struct profile *profile,
                     G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    const struct value_type *measure = profile_type_measure(profile_header(profile)->type);
    g_autofree char *event = g_strcanon(g_strconcat(measure->name, "_", measure->unit, NULL),
                                        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
    g_autoptr(GHashTable) file_ids = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) name_ids = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) methods = g_ptr_array_new();
    g_autoptr(GArray) sites = sorted_sites(profile, methods);
    g_autofree struct cost *stack_costs = costs_of_stacks(profile);
    const struct writer writer = {
        .profile = profile,
        .text = sink->text,
        .has_base = profile_is_comparison(profile),
        .has_decreases = profile_has_decreases(profile),
        .methods = methods,
        .file_ids = file_ids,
        .name_ids = name_ids,
    };

    g_string_append_printf(writer.text,
                           "# callgrind format\nversion: 1\ncreator: rbloupe " RBLOUPE_VERSION
                           "\ncmd: ruby\npositions: line\nevents: %s%s%s%s\nsummary:",
                           event, writer.has_base ? " base" : "",
                           writer.has_decreases ? " decrease" : "",
                           writer.has_decreases && writer.has_base ? " base_decrease" : "");
    append_amounts(&writer, &stack_costs[STACK_EMPTY]);
    write_sites(&writer, sites, stack_costs, sink);
}
