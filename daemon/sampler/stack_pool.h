// Named stacks that are kept beyond their sample. Equal ones are one pointer, across processes too.
#pragma once

#include "profile/sample.h"

struct stack_pool;

struct pooled_stack {
    struct stack_pool *pool;
    uint32_t references;
    uint32_t hash;
    uint64_t family; // whose share it counts against
    const struct frame *place;
    bool knows_place;
    uint32_t depth;
    const struct frame *const *frames; // leaf first
};

struct stack_pool *stack_pool_new(size_t max_bytes);
// Every stack must have been released.
void stack_pool_free(struct stack_pool *pool);
// A new reference to the sample's stack; NULL if the family, which is a process with its forks, has
// had its share. A share shrinks as the pool fills, so that there is always room for a newcomer.
struct pooled_stack *stack_pool_get(struct stack_pool *pool, uint64_t family,
                                    const struct sample *sample);
// The app's own frame nearest the leaf; NULL if there is none, or no stack.
const struct frame *pooled_stack_place(struct pooled_stack *stack);
// These two are NULL-safe.
struct pooled_stack *pooled_stack_ref(struct pooled_stack *stack);
void pooled_stack_unref(struct pooled_stack *stack);
// By keys that fit in a pointer. It releases each stack that leaves it.
GHashTable *pooled_stack_table_new(void);
