// Makes room among rows without bias.
//
// To cut rare stacks short would take time from exactly the methods that many callers share. So
// light rows with the same labels are pooled, and one of each pool, drawn by weight, gets the
// pool's amounts as an estimate. Each set of labels keeps its exact total, and each stack its
// weight on average. That holds however often it is repeated, so rows that came early lose nothing
// to those that come late. A pool is of neighbours in the tree, so their callers' totals hardly
// change.
#pragma once

#include "profile/row_table.h"
#include "profile/stack_tree.h"

// Leaves about `target` rows or fewer, but one for each set of labels, and only their stacks. The
// rows' hashes become their stacks' ids.
void thinning_apply(struct stack_tree *stacks, struct row_table *rows, uint32_t target);
// What it needs while it runs.
int64_t thinning_memory(const struct stack_tree *stacks, const struct row_table *rows);
