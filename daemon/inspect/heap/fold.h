// Folds a dominator tree into paths that a programmer recognises.
#pragma once

#include "inspect/heap/paths.h"
#include "inspect/heap/reach.h"

// Counts each live object once. False if the paths would take more than `memory_limit`.
bool fold_objects(const struct heap_graph *graph, const struct reach *reach,
                  const struct leftovers *leftovers, const uint32_t *dominators,
                  int64_t memory_limit, struct holder_paths *paths);
