// A profile as a table: self and total amounts by method, by line or by gem.
#pragma once

#include "profile/method_tree.h"
#include "profile/stack_walk.h"

#define RANK_NO_VALUE "(none)"

enum ranking_key {
    RANK_BY_METHOD,
    RANK_BY_LINE,     // a C method has its caller's line, as in a backtrace
    RANK_BY_GEM,      // and its caller's gem
    RANK_BY_APP_LINE, // everything has the app's line that led to it, or no rank
};

struct rank {
    const char *name; // these two are borrowed from the profile or the ranker
    const char *file; // "" if it has none
    int32_t line;     // FRAME_NO_LINE likewise
    uint32_t depth;   // the least that it has in a stack
    bool is_app;
    bool is_noise; // see profile/changes.h
    void *subject; // the ranker's
    struct amounts self;
    struct amounts total; // each stack counts once, however often it recurs
};

struct ranking {
    GArray *ranks; // of struct rank: by self, or by its change in a comparison
    struct amounts sum;
    struct amounts unranked; // the part of that which no rank has
};

// It may make any number of rankings of one profile, and must outlive them.
struct ranker;

struct ranker *ranker_new(const struct profile *profile, enum ranking_key key);
void ranker_free(struct ranker *ranker);

// Of these rows or, with NULL, of all.
struct ranking ranking_make(struct ranker *ranker, const struct row_list *rows);
// Whether its ranker's later rankings leave out every stack that passes through it.
void rank_set_excluded(const struct rank *rank, bool is_excluded);
// By the values of a label, with RANK_NO_VALUE for the rest. Self and total are the same.
struct ranking ranking_by_label(const struct profile *profile, const char *key);
void ranking_sort_by_total(struct ranking *ranking);
void ranking_clear(struct ranking *ranking);

typedef struct ranking ranking_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ranking_t, ranking_clear)
typedef struct ranker ranker_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ranker_t, ranker_free)
