// Which stacks to cut short when not all fit.
//
// To keep those that came first would favour one end of a range, or one side of a comparison. So
// all rows are weighed before any is kept. There is no room to remember each stack, so its weight
// goes to a counter that its hash picks. Stacks that share a counter only seem heavier, so no heavy
// one is ever cut.
#pragma once

#include "store/row_sink.h"

struct stack_weights;

// With enough counters to choose `node_count` nodes.
struct stack_weights *stack_weights_new(uint32_t node_count);
void stack_weights_free(struct stack_weights *weights);
int64_t stack_weights_memory(const struct stack_weights *weights);

void stack_weights_add(struct stack_weights *weights, const struct stack_path *path,
                       int64_t weight);
// After each part's rows, whether they were weighed or judged, since its frames then go.
void stack_weights_end_part(struct stack_weights *weights);
// The weight that about `node_count` nodes reach, and no more. It is over 0.
float stack_weights_threshold(const struct stack_weights *weights, uint32_t node_count);
// The weight of the stack that has `frame` on top of the one last asked about at `depth - 1`.
float stack_weights_find(struct stack_weights *weights, uint32_t depth, const struct frame *frame);
