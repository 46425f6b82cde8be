#include "profile/ranking.h"

#include <stdlib.h>
#include <string.h>

#include "profile/hash.h"
#include "profile/origin.h"

// What a rank is of.
struct subject {
    const char *name;
    const char *file;
    int32_t line;
    uint32_t rank;       // in the ranking that is being made, as an index plus one
    uint32_t recursions; // how often it is in the stack that the walk is at
};

// The pointers that decide a subject, either of which may be NULL. They spare hashing its text.
struct owner {
    const struct function *method;
    const void *place;
};

// A frame of the stack that the walk is at.
struct level {
    struct subject *subject;
    // The nearest frame towards the root that answers for this one; NULL if there is none.
    const struct frame *responsible;
    struct amounts total;
};

struct ranker {
    enum ranking_key key;
    const struct stack_node *stacks;
    const struct function **methods;
    struct stack_walk *walk;
    GHashTable *subjects; // a set
    GHashTable *by_owner;
    GStringChunk *names;
    GArray *levels; // by depth
};

static guint subject_hash(const void *item)
{
    const struct subject *subject = item;

    return (g_str_hash(subject->name) * 31 + g_str_hash(subject->file)) * 31 + (guint)subject->line;
}

static gboolean subject_equal(const void *left, const void *right)
{
    const struct subject *a = left;
    const struct subject *b = right;

    return a->line == b->line && g_str_equal(a->name, b->name) && g_str_equal(a->file, b->file);
}

static guint owner_hash(const void *item)
{
    const struct owner *owner = item;

    return hash_finish(hash_add(hash_add(0, owner->method), owner->place));
}

static gboolean owner_equal(const void *left, const void *right)
{
    const struct owner *a = left;
    const struct owner *b = right;

    return a->method == b->method && a->place == b->place;
}

struct ranker *ranker_new(const struct profile *profile, enum ranking_key key)
{
    struct ranker *ranker = g_new(struct ranker, 1);

    *ranker = (struct ranker){
        .key = key,
        .stacks = stack_tree_nodes(profile_stacks(profile)),
        .methods = key == RANK_BY_GEM ? NULL : methods_of_stacks(profile),
        .walk = stack_walk_new(profile),
        .subjects = g_hash_table_new_full(subject_hash, subject_equal, g_free, NULL),
        .by_owner = g_hash_table_new_full(owner_hash, owner_equal, g_free, NULL),
        .names = g_string_chunk_new(256),
        .levels = g_array_new(FALSE, TRUE, sizeof(struct level)),
    };
    return ranker;
}

void ranker_free(struct ranker *ranker)
{
    g_array_unref(ranker->levels);
    g_string_chunk_free(ranker->names);
    g_hash_table_unref(ranker->by_owner);
    g_hash_table_unref(ranker->subjects);
    stack_walk_free(ranker->walk);
    g_free(ranker->methods);
    g_free(ranker);
}

static const char *gem_name(const struct ranker *ranker, const struct function *function)
{
    static const char *const names[] = {
        [ORIGIN_APP] = "(app)",       [ORIGIN_RUBY] = "(ruby)",
        [ORIGIN_GC] = FRAME_GC,       [ORIGIN_NATIVE] = "(native code)",
        [ORIGIN_KERNEL] = "(kernel)", [ORIGIN_NONE] = FRAME_UNKNOWN,
    };
    g_autofree char *gem = origin_gem(function);

    return gem ? g_string_chunk_insert_const(ranker->names, gem) : names[origin_of(function)];
}

static struct subject describe(const struct ranker *ranker, const struct function *method,
                               const struct frame *place)
{
    if (ranker->key == RANK_BY_GEM)
        return (struct subject){
            .name = gem_name(ranker, place->function), .file = "", .line = FRAME_NO_LINE};
    if (ranker->key == RANK_BY_LINE)
        return (struct subject){
            .name = method->name, .file = place->function->file, .line = frame_line(place)};
    return (struct subject){
        .name = method->name, .file = method->file, .line = function_line(method)};
}

static struct subject *subject_of(const struct ranker *ranker, uint32_t stack,
                                  const struct frame *place)
{
    const struct owner owner =
        ranker->key == RANK_BY_GEM
            ? (struct owner){.place = place->function}
            : (struct owner){ranker->methods[stack], ranker->key == RANK_BY_LINE ? place : NULL};
    struct subject *subject = g_hash_table_lookup(ranker->by_owner, &owner);

    if (subject)
        return subject;

    const struct subject wanted = describe(ranker, owner.method, place);
    subject = g_hash_table_lookup(ranker->subjects, &wanted);
    if (!subject) {
        subject = g_memdup2(&wanted, sizeof(wanted));
        g_hash_table_add(ranker->subjects, subject);
    }
    g_hash_table_insert(ranker->by_owner, g_memdup2(&owner, sizeof(owner)), subject);
    return subject;
}

static bool answers_for_itself(const struct ranker *ranker, const struct function *function)
{
    return ranker->key == RANK_BY_METHOD || !origin_is_callers(function) ||
           (ranker->key == RANK_BY_GEM && origin_of(function) == ORIGIN_GC);
}

static struct level *level_of(const struct ranker *ranker, uint32_t stack)
{
    const uint32_t depth = ranker->stacks[stack].depth;

    if (depth >= ranker->levels->len)
        g_array_set_size(ranker->levels, depth + 1);
    return &g_array_index(ranker->levels, struct level, depth);
}

static struct rank *rank_of(const struct ranking *ranking, const struct subject *subject)
{
    return &g_array_index(ranking->ranks, struct rank, subject->rank - 1);
}

// A subject's number may be left from an earlier ranking.
static bool has_rank(const struct ranking *ranking, const struct subject *subject)
{
    if (!subject->rank || subject->rank > ranking->ranks->len)
        return false;

    const struct rank *rank = rank_of(ranking, subject);
    return rank->name == subject->name && rank->file == subject->file &&
           rank->line == subject->line;
}

static void enter(const struct ranker *ranker, uint32_t stack, struct ranking *ranking)
{
    const struct frame *frame = ranker->stacks[stack].frame;
    struct level *level = level_of(ranker, stack);
    const struct frame *responsible =
        answers_for_itself(ranker, frame->function) ? frame : level[-1].responsible;
    struct subject *subject = subject_of(ranker, stack, responsible ? responsible : frame);

    *level = (struct level){.subject = subject, .responsible = responsible};
    subject->recursions++;
    if (has_rank(ranking, subject))
        return;
    g_array_append_vals(
        ranking->ranks,
        &(struct rank){.name = subject->name, .file = subject->file, .line = subject->line}, 1);
    subject->rank = ranking->ranks->len;
}

static void add_row(const struct ranker *ranker, const struct profile_row *row,
                    struct ranking *ranking)
{
    struct level *level = level_of(ranker, row->stack);
    struct amounts amounts = {0};

    amounts_add_row(&amounts, row);
    amounts_add(&ranking->sum, &amounts);
    amounts_add(&level->total, &amounts);
    if (level->subject)
        amounts_add(&rank_of(ranking, level->subject)->self, &amounts);
}

// Only a subject's outermost frame adds to its total, which holds those of the others.
static void leave(const struct ranker *ranker, uint32_t stack, const struct ranking *ranking)
{
    struct level *level = level_of(ranker, stack);

    if (ranker->stacks[stack].depth > 1)
        amounts_add(&level[-1].total, &level->total);
    if (--level->subject->recursions == 0)
        amounts_add(&rank_of(ranking, level->subject)->total, &level->total);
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
    order = order ? order : (a->line > b->line) - (a->line < b->line);
    return order ? order : strcmp(a->file, b->file);
}

struct ranking ranking_make(struct ranker *ranker, const struct row_list *rows)
{
    struct ranking ranking = {.ranks = g_array_new(FALSE, FALSE, sizeof(struct rank))};

    stack_walk_start(ranker->walk, rows);
    for (struct stack_step step; stack_walk_next(ranker->walk, &step);) {
        if (step.kind == STEP_ENTER)
            enter(ranker, step.stack, &ranking);
        else if (step.kind == STEP_ROW)
            add_row(ranker, step.row, &ranking);
        else
            leave(ranker, step.stack, &ranking);
    }
    g_array_sort(ranking.ranks, compare_ranks);
    return ranking;
}

void ranking_sort_by_total(struct ranking *ranking)
{
    g_array_sort(ranking->ranks, compare_totals);
}

void ranking_clear(struct ranking *ranking)
{
    g_clear_pointer(&ranking->ranks, g_array_unref);
}
