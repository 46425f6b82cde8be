// A profile as a table: self and total amounts by method, by line or by gem.
#pragma once

#include "profile/method_tree.h"

enum ranking_key {
    RANK_BY_METHOD,
    RANK_BY_LINE, // a C method has its caller's line, as in a backtrace
    RANK_BY_GEM,  // and its caller's gem
};

struct rank {
    const char *name; // these two are borrowed from the profile or the ranking
    const char *file; // "" if it has none
    int32_t line;     // FRAME_NO_LINE likewise
    struct amounts self;
    struct amounts total; // each stack counts once, however often it recurs
};

struct ranking {
    GArray *ranks; // of struct rank: by self, or by its change in a comparison
    struct amounts sum;
    GStringChunk *names;
};

// Of the profile's rows with these indexes or, with NULL, of all.
struct ranking ranking_make(const struct profile *profile, enum ranking_key key,
                            const GArray *rows);
void ranking_sort_by_total(struct ranking *ranking);
void ranking_clear(struct ranking *ranking);

typedef struct ranking ranking_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ranking_t, ranking_clear)
