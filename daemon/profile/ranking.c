#include "profile/ranking.h"

#include <stdlib.h>
#include <string.h>

#include "profile/gem_names.h"
#include "profile/hash.h"
#include "profile/origin.h"

// What a rank is of.
struct subject {
    const char *name;
    const char *file;
    int32_t line;
    bool is_app;
    bool is_excluded;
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
    // The nearest stack towards the root whose leaf answers for this one; STACK_EMPTY if none.
    uint32_t responsible;
    bool is_excluded;
    struct amounts total;
};

struct ranker {
    enum ranking_key key;
    const struct stack_node *stacks;
    const struct function **methods;
    struct stack_walk *walk;
    GHashTable *subjects; // a set
    GHashTable *by_owner;
    struct gem_names *gems; // NULL unless it ranks those
    GArray *levels;         // by depth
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
        .gems = key == RANK_BY_GEM ? gem_names_new(profile) : NULL,
        .levels = g_array_new(FALSE, TRUE, sizeof(struct level)),
    };
    return ranker;
}

void ranker_free(struct ranker *ranker)
{
    g_array_unref(ranker->levels);
    gem_names_free(ranker->gems);
    g_hash_table_unref(ranker->by_owner);
    g_hash_table_unref(ranker->subjects);
    stack_walk_free(ranker->walk);
    g_free(ranker->methods);
    g_free(ranker);
}

static struct subject describe(const struct ranker *ranker, const struct function *method,
                               uint32_t place)
{
    const struct frame *frame = ranker->stacks[place].frame;

    if (ranker->key == RANK_BY_GEM)
        return (struct subject){.name = gem_names_find(ranker->gems, frame->function),
                                .file = "",
                                .line = FRAME_NO_LINE};
    // A line is one row, whichever of its method's blocks ran it.
    if (ranker->key != RANK_BY_METHOD)
        return (struct subject){.name = method_of_block(method->name),
                                .file = ranker->methods[place]->file,
                                .line = frame_line(frame)};
    return (struct subject){.name = method->name,
                            .file = method->file,
                            .line = function_line(method),
                            .is_app = origin_of(method) == ORIGIN_APP};
}

static struct subject *subject_of(const struct ranker *ranker, uint32_t stack, uint32_t place)
{
    const struct frame *frame = ranker->stacks[place].frame;
    const struct owner owner =
        ranker->key == RANK_BY_GEM
            ? (struct owner){.place = frame->function}
            : (struct owner){ranker->methods[ranker->key == RANK_BY_APP_LINE ? place : stack],
                             ranker->key == RANK_BY_METHOD ? NULL : frame};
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

// A file's loading is for whoever asked for it, and not for the gem that wraps `require`.
static bool answers_for_itself(const struct ranker *ranker, const struct function *function)
{
    switch (ranker->key) {
    case RANK_BY_APP_LINE:
        return origin_of(function) == ORIGIN_APP;
    case RANK_BY_GEM:
        return origin_is_callers(function) ? origin_of(function) == ORIGIN_GC ||
                                                 g_str_has_prefix(function->name, FRAME_REQUIRE)
                                           : !origin_is_loader(function);
    case RANK_BY_LINE:
        return !origin_is_callers(function);
    default:
        return true;
    }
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
    return rank_of(ranking, subject)->subject == subject;
}

static void enter(const struct ranker *ranker, uint32_t stack, struct ranking *ranking)
{
    const struct stack_node *node = &ranker->stacks[stack];
    struct level *level = level_of(ranker, stack);
    const uint32_t responsible =
        answers_for_itself(ranker, node->frame->function) ? stack : level[-1].responsible;

    *level = (struct level){.responsible = responsible, .is_excluded = level[-1].is_excluded};
    if (!responsible && ranker->key == RANK_BY_APP_LINE)
        return;

    struct subject *subject = subject_of(ranker, stack, responsible ? responsible : stack);
    level->subject = subject;
    level->is_excluded |= subject->is_excluded;
    subject->recursions++;
    if (has_rank(ranking, subject)) {
        rank_of(ranking, subject)->depth = MIN(rank_of(ranking, subject)->depth, node->depth);
        return;
    }
    g_array_append_vals(ranking->ranks,
                        &(struct rank){.name = subject->name,
                                       .file = subject->file,
                                       .line = subject->line,
                                       .depth = node->depth,
                                       .is_app = subject->is_app,
                                       .subject = subject},
                        1);
    subject->rank = ranking->ranks->len;
}

static void add_row(const struct ranker *ranker, const struct profile_row *row,
                    struct ranking *ranking)
{
    struct level *level = level_of(ranker, row->stack);
    struct amounts amounts = {0};

    if (level->is_excluded)
        return;
    amounts_add_row(&amounts, row);
    amounts_add(&ranking->sum, &amounts);
    amounts_add(&level->total, &amounts);
    amounts_add(level->subject ? &rank_of(ranking, level->subject)->self : &ranking->unranked,
                &amounts);
}

// Only a subject's outermost frame adds to its total, which holds those of the others.
static void leave(const struct ranker *ranker, uint32_t stack, const struct ranking *ranking)
{
    struct level *level = level_of(ranker, stack);

    if (ranker->stacks[stack].depth > 1)
        amounts_add(&level[-1].total, &level->total);
    if (level->subject && --level->subject->recursions == 0)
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

void rank_set_excluded(const struct rank *rank, bool is_excluded)
{
    ((struct subject *)rank->subject)->is_excluded = is_excluded;
}

struct ranking ranking_by_label(const struct profile *profile, const char *key)
{
    struct ranking ranking = {.ranks = g_array_new(FALSE, FALSE, sizeof(struct rank))};
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        const char *value = labels_find(row->labels, key);
        const char *name = value ? value : RANK_NO_VALUE;
        guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, name));

        if (!number) {
            g_array_append_vals(ranking.ranks,
                                &(struct rank){.name = name, .file = "", .line = FRAME_NO_LINE}, 1);
            number = ranking.ranks->len;
            g_hash_table_insert(numbers, (void *)name, GUINT_TO_POINTER(number));
        }

        struct rank *rank = &g_array_index(ranking.ranks, struct rank, number - 1);
        amounts_add_row(&rank->self, row);
        amounts_add_row(&ranking.sum, row);
        rank->total = rank->self;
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
