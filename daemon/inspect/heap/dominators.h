// An object's dominator is the nearest one that every path from the roots goes through: what would
// have to be released to free it.
#pragma once

#include "inspect/heap/reach.h"

typedef struct dominators {
    uint32_t *objects; // each reached object's dominator
    // A bit for each that its source is not alone in keeping, even if that is its dominator too.
    uint8_t *has_rivals;
} dominators_t;

// It uses up the graph's edges.
struct dominators dominators_find(struct heap_graph *graph, const struct reach *reach);
void dominators_clear(struct dominators *dominators);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(dominators_t, dominators_clear)
