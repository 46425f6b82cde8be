#include "profile/ranking.h"

#include <stdlib.h>
#include <string.h>

#include "profile/origin.h"

struct ranker {
    struct ranking ranking;
    enum ranking_key key;
    const struct stack_node *stacks;
    const struct function **methods;
    uint32_t *by_stack;   // each stack's rank, as an index plus one
    GHashTable *by_text;  // the same, by a rank's name and place
    GHashTable *by_owner; // and by the pointer that decides it, where there is one
    GArray *last_rows;    // for each rank, the last row in its total, plus one
};

static uint32_t rank_of(struct ranker *ranker, const char *name, const char *file, int32_t line)
{
    g_autofree char *text = g_strdup_printf("%s\xff%s\xff%d", name, file, line);
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(ranker->by_text, text));
    GArray *ranks = ranker->ranking.ranks;

    if (known)
        return known;
    g_array_append_vals(ranks, &(struct rank){.name = name, .file = file, .line = line}, 1);
    g_array_set_size(ranker->last_rows, ranks->len);
    g_hash_table_insert(ranker->by_text, g_steal_pointer(&text), GUINT_TO_POINTER(ranks->len));
    return ranks->len;
}

static const char *owner_name(struct ranker *ranker, const struct function *function)
{
    static const char *const names[] = {
        [ORIGIN_APP] = "(app)",       [ORIGIN_RUBY] = "(ruby)",
        [ORIGIN_GC] = FRAME_GC,       [ORIGIN_NATIVE] = "(native code)",
        [ORIGIN_KERNEL] = "(kernel)", [ORIGIN_NONE] = FRAME_UNKNOWN,
    };
    g_autofree char *gem = origin_gem(function);

    return gem ? g_string_chunk_insert_const(ranker->ranking.names, gem)
               : names[origin_of(function)];
}

// The nearest stack towards the root whose leaf answers for this one's; itself if there is none.
static uint32_t responsible_for(const struct ranker *ranker, uint32_t stack)
{
    for (uint32_t id = stack; id != STACK_EMPTY; id = ranker->stacks[id].parent) {
        const struct function *function = ranker->stacks[id].frame->function;
        if (!origin_is_callers(function) ||
            (ranker->key == RANK_BY_GEM && origin_of(function) == ORIGIN_GC))
            return id;
    }
    return stack;
}

static uint32_t find_rank(struct ranker *ranker, uint32_t stack)
{
    const struct function *method = ranker->methods[stack];
    const struct frame *place = ranker->stacks[responsible_for(ranker, stack)].frame;

    if (ranker->key == RANK_BY_LINE)
        return rank_of(ranker, method->name, place->function->file, frame_line(place));

    void *owner = (void *)(ranker->key == RANK_BY_GEM ? place->function : method);
    uint32_t rank = GPOINTER_TO_UINT(g_hash_table_lookup(ranker->by_owner, owner));
    if (!rank) {
        rank = ranker->key == RANK_BY_GEM
                   ? rank_of(ranker, owner_name(ranker, place->function), "", FRAME_NO_LINE)
                   : rank_of(ranker, method->name, method->file, function_line(method));
        g_hash_table_insert(ranker->by_owner, owner, GUINT_TO_POINTER(rank));
    }
    return rank;
}

static void add_row(struct ranker *ranker, const struct profile_row *row, uint32_t number)
{
    struct amounts amounts = {0};

    amounts_add_row(&amounts, row);
    amounts_add(&ranker->ranking.sum, &amounts);
    for (uint32_t id = row->stack; id != STACK_EMPTY; id = ranker->stacks[id].parent) {
        if (!ranker->by_stack[id])
            ranker->by_stack[id] = find_rank(ranker, id);

        const uint32_t index = ranker->by_stack[id] - 1;
        struct rank *rank = &g_array_index(ranker->ranking.ranks, struct rank, index);
        uint32_t *last_row = &g_array_index(ranker->last_rows, uint32_t, index);
        if (id == row->stack)
            amounts_add(&rank->self, &amounts);
        if (*last_row != number)
            amounts_add(&rank->total, &amounts);
        *last_row = number;
    }
}

static int compare_changes(const struct amounts *a, const struct amounts *b)
{
    const int64_t left = llabs(a->now - a->base);
    const int64_t right = llabs(b->now - b->base);

    return (left < right) - (left > right);
}

static int compare_totals(const void *left, const void *right)
{
    return compare_changes(&((const struct rank *)left)->total,
                           &((const struct rank *)right)->total);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left;
    const struct rank *b = right;
    int order = compare_changes(&a->self, &b->self);

    order = order ? order : compare_totals(a, b);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

struct ranking ranking_make(const struct profile *profile, enum ranking_key key, const GArray *rows)
{
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autofree uint32_t *by_stack = g_new0(uint32_t, stack_tree_size(profile_stacks(profile)));
    g_autoptr(GHashTable) by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) by_owner = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) last_rows = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    struct ranker ranker = {
        .ranking.ranks = g_array_new(FALSE, FALSE, sizeof(struct rank)),
        .ranking.names = g_string_chunk_new(256),
        .key = key,
        .stacks = stack_tree_nodes(profile_stacks(profile)),
        .methods = methods,
        .by_stack = by_stack,
        .by_text = by_text,
        .by_owner = by_owner,
        .last_rows = last_rows,
    };

    for (uint32_t i = 0; i < (rows ? rows->len : profile_row_count(profile)); i++)
        add_row(&ranker, profile_row(profile, rows ? g_array_index(rows, uint32_t, i) : i), i + 1);
    g_array_sort(ranker.ranking.ranks, compare_ranks);
    return ranker.ranking;
}

void ranking_sort_by_total(struct ranking *ranking)
{
    g_array_sort(ranking->ranks, compare_totals);
}

void ranking_clear(struct ranking *ranking)
{
    g_clear_pointer(&ranking->ranks, g_array_unref);
    g_clear_pointer(&ranking->names, g_string_chunk_free);
}
