// A profile as a table: self and total amounts by method, by line or by gem.
#pragma once

#include "profile/method_tree.h"
#include "profile/stack_walk.h"

enum ranking_key {
    RANK_BY_METHOD,
    RANK_BY_LINE, // a C method has its caller's line, as in a backtrace
    RANK_BY_GEM,  // and its caller's gem
};

struct rank {
    const char *name; // these two are borrowed from the profile or the ranker
    const char *file; // "" if it has none
    int32_t line;     // FRAME_NO_LINE likewise
    struct amounts self;
    struct amounts total; // each stack counts once, however often it recurs
};

struct ranking {
    GArray *ranks; // of struct rank: by self, or by its change in a comparison
    struct amounts sum;
};

// It may make any number of rankings of one profile, and must outlive them.
struct ranker;

struct ranker *ranker_new(const struct profile *profile, enum ranking_key key);
void ranker_free(struct ranker *ranker);

// Of these rows or, with NULL, of all.
struct ranking ranking_make(struct ranker *ranker, const struct row_list *rows);
void ranking_sort_by_total(struct ranking *ranking);
void ranking_clear(struct ranking *ranking);

typedef struct ranking ranking_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ranking_t, ranking_clear)
typedef struct ranker ranker_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ranker_t, ranker_free)
