// Folds a dominator tree into paths that a programmer recognises.
#pragma once

#include "inspect/heap/dominators.h"
#include "inspect/heap/paths.h"

// Counts each live object once. False if the paths would take more than `memory_limit`.
bool fold_objects(const struct heap_graph *graph, const struct reach *reach,
                  const struct leftovers *leftovers, const struct dominators *dominators,
                  int64_t memory_limit, struct holder_paths *paths);
