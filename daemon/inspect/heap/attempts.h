// What every use of a heap's graph begins with.
#pragma once

#include "inspect/heap/graph.h"

enum graph_outcome {
    GRAPH_READ,
    GRAPH_TOO_LARGE,
    GRAPH_MOVING, // the collector compacted the heap during every attempt
    GRAPH_FAILED,
};

// The graph must be cleared whatever the outcome. Only GRAPH_FAILED sets `error`.
enum graph_outcome graph_attempt(struct heap_graph *graph, struct heap_reader *reader,
                                 int64_t memory_limit, GError **error);
// Fails if what was read cannot be the whole heap.
bool heap_check_reading(const struct heap_reader *reader, GError **error);
// heap_compactions(), once the one under way has ended or after a tenth of a second.
int64_t heap_await_stillness(const struct heap_reader *reader);
