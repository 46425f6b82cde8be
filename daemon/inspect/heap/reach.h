// Which objects the roots reach, and by what shortest path.
//
// An object's distance is the least sum of `enum hold` along any path to it, and only references
// on such paths count as holding it. So a cache that a constant holds is the constant's, though a
// running method has it in a local too; and a guess matters only where nothing else reaches.
#pragma once

#include "inspect/heap/graph.h"

#define UNREACHED UINT8_MAX

typedef struct reach {
    uint8_t *distances;
    uint32_t *sources; // the object before each on its path
    uint32_t *holders; // what that one's reference is called
} reach_t;

struct reach reach_find(const struct heap_graph *graph);
void reach_clear(struct reach *reach);
// Whether that edge of a reached object is on a shortest path.
bool reach_counts(const struct reach *reach, uint32_t source, const struct edge_cursor *edge);

// What to make of the objects that were not reached.
struct leftovers {
    struct heap_amount young;
    struct heap_amount survivors;
    // Then they are taken to be held by C code in ways that cannot be followed, and so to be live.
    // Otherwise nearly all are garbage that only a major collection frees.
    bool are_few;
};

struct leftovers reach_leftovers(const struct heap_graph *graph, const struct reach *reach);
bool reach_is_live(const struct heap_graph *graph, const struct reach *reach,
                   const struct leftovers *leftovers, uint32_t object);
// The rule for `are_few`: whichever way they are counted, the total is then right within 1%.
bool heap_doubt_is_small(struct heap_amount doubtful, struct heap_amount certain);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(reach_t, reach_clear)
