#include "sampler/stack_pool.h"

#include <string.h>

#include "profile/hash.h"
#include "profile/origin.h"

#define MAX_SHARE 3 // a family may hold so many times what is still free

struct stack_pool {
    GHashTable *stacks;
    GHashTable *held; // bytes, by family
    size_t bytes;
    size_t max_bytes;
};

static guint hash_stack(const void *stack)
{
    return ((const struct pooled_stack *)stack)->hash;
}

static gboolean stacks_are_equal(const void *left, const void *right)
{
    const struct pooled_stack *a = left;
    const struct pooled_stack *b = right;

    return a->depth == b->depth && memcmp(a->frames, b->frames, a->depth * sizeof(*a->frames)) == 0;
}

struct stack_pool *stack_pool_new(size_t max_bytes)
{
    struct stack_pool *pool = g_new0(struct stack_pool, 1);

    pool->stacks = g_hash_table_new(hash_stack, stacks_are_equal);
    pool->max_bytes = max_bytes;
    pool->held = g_hash_table_new(NULL, NULL);
    return pool;
}

void stack_pool_free(struct stack_pool *pool)
{
    g_hash_table_unref(pool->stacks);
    g_hash_table_unref(pool->held);
    g_free(pool);
}

static size_t size_of(const struct pooled_stack *stack)
{
    return sizeof(*stack) + stack->depth * sizeof(*stack->frames);
}

static size_t held_by(const struct stack_pool *pool, uint64_t family)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(pool->held, GSIZE_TO_POINTER(family)));
}

static void set_held(struct stack_pool *pool, uint64_t family, size_t bytes)
{
    pool->bytes += bytes - held_by(pool, family);
    if (bytes)
        g_hash_table_insert(pool->held, GSIZE_TO_POINTER(family), GSIZE_TO_POINTER(bytes));
    else
        g_hash_table_remove(pool->held, GSIZE_TO_POINTER(family));
}

static bool has_room(const struct stack_pool *pool, uint64_t family, size_t bytes)
{
    return pool->bytes + bytes + (held_by(pool, family) + bytes) / MAX_SHARE <= pool->max_bytes;
}

struct pooled_stack *stack_pool_get(struct stack_pool *pool, uint64_t family,
                                    const struct sample *sample)
{
    struct pooled_stack wanted = {pool, 1, .family = family, .depth = sample->depth,
                                  .frames = sample->frames};
    uint64_t hash = 0;

    for (uint32_t i = 0; i < sample->depth; i++)
        hash = hash_add(hash, sample->frames[i]);
    wanted.hash = (uint32_t)(hash ^ hash >> 32);

    struct pooled_stack *stack = g_hash_table_lookup(pool->stacks, &wanted);
    if (stack || !has_room(pool, family, size_of(&wanted)))
        return pooled_stack_ref(stack);
    stack = g_malloc(size_of(&wanted));
    *stack = wanted;

    const struct frame **frames = (const struct frame **)(stack + 1);
    for (uint32_t i = 0; i < sample->depth; i++)
        frames[i] = frame_ref(sample->frames[i]);
    stack->frames = frames;
    set_held(pool, family, held_by(pool, family) + size_of(stack));
    g_hash_table_add(pool->stacks, stack);
    return stack;
}

const struct frame *pooled_stack_place(struct pooled_stack *stack)
{
    if (!stack)
        return NULL;
    for (uint32_t i = 0; !stack->knows_place && !stack->place && i < stack->depth; i++) {
        if (origin_of(stack->frames[i]->function) == ORIGIN_APP)
            stack->place = stack->frames[i];
    }
    stack->knows_place = true;
    return stack->place;
}

struct pooled_stack *pooled_stack_ref(struct pooled_stack *stack)
{
    if (stack)
        stack->references++;
    return stack;
}

void pooled_stack_unref(struct pooled_stack *stack)
{
    if (!stack || --stack->references)
        return;
    g_hash_table_remove(stack->pool->stacks, stack);
    set_held(stack->pool, stack->family, held_by(stack->pool, stack->family) - size_of(stack));
    for (uint32_t i = 0; i < stack->depth; i++)
        frame_unref(stack->frames[i]);
    g_free(stack);
}

static void release_stack(void *stack)
{
    pooled_stack_unref(stack);
}

GHashTable *pooled_stack_table_new(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, release_stack);
}
