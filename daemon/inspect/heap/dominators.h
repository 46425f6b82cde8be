// An object's dominator is the nearest one that every path from the roots goes through: what would
// have to be released to free it.
#pragma once

#include "inspect/heap/reach.h"

// A new array with each reached object's. It uses up the graph's edges.
uint32_t *dominators_find(struct heap_graph *graph, const struct reach *reach);
