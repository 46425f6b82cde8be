// The stacks that the kernel has sent of one process, by its hashes. It sends each again in the
// next epoch, so only those of the last two are kept.
#pragma once

#include "sampler/stack_pool.h"

struct sent_stacks;

struct sent_stacks *sent_stacks_new(void);
void sent_stacks_free(struct sent_stacks *sent);
// Takes the reference, which may be NULL.
void sent_stacks_add(struct sent_stacks *sent, uint64_t hash, struct pooled_stack *stack);
// Borrowed; NULL if it is not known.
struct pooled_stack *sent_stacks_find(const struct sent_stacks *sent, uint64_t hash);
// For the time of the latest event, or any later one before which no event can come.
void sent_stacks_age(struct sent_stacks *sent, int64_t time_ns);
