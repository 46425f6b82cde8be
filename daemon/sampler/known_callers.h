// The names of the callers that the kernel leaves out of a sample (bpf/callers.h).
#pragma once

#include "bpf/records.h"
#include "sampler/stack_pool.h"

struct known_callers;

// `listed` is the kernel's table, which must outlive it.
struct known_callers *known_callers_new(struct callers_set *listed);
void known_callers_free(struct known_callers *known);

// The frames of `callers` are those that the key stands for. They are kept, and the key is listed,
// only from its second time on: most stacks of a large application never recur.
void known_callers_offer(struct known_callers *known, uint64_t key, uint64_t family,
                         const struct sample *callers);
// Borrowed, until the next call. NULL if it was never listed.
const struct pooled_stack *known_callers_find(struct known_callers *known, uint64_t key);
// Forgets those that have not been used lately. Call it with the time of each sample, in the order
// of the ring, and with the present.
void known_callers_age(struct known_callers *known, int64_t sample_ns, int64_t now_ns);
