#include "profile/thinning.h"

#include <stdlib.h>

#define BINS_AN_OCTAVE 8
#define BIN_COUNT      (64 * BINS_AN_OCTAVE)

struct pool {
    struct profile_row *drawn; // NULL while it is empty
    uint64_t weight;           // without signs
};

static uint64_t size_of(const struct profile_row *row)
{
    return (uint64_t)llabs(row->weight);
}

// By its highest bit and the three after it.
static unsigned bin_of(uint64_t size)
{
    const unsigned zeros = (unsigned)__builtin_clzll(size | 1);

    return (63 - zeros) * BINS_AN_OCTAVE + (unsigned)(size << zeros >> 60) % BINS_AN_OCTAVE;
}

// The weight at which the heavier rows and the pools of the lighter ones are `target` together.
static uint64_t find_pool_weight(const struct row_table *rows, uint32_t target)
{
    struct {
        uint32_t count;
        uint64_t sum;
    } bins[BIN_COUNT] = {0};
    uint64_t light = 0;

    for (uint32_t i = 0; i < rows->size; i++) {
        const uint64_t size = size_of(&rows->entries[i].row);

        bins[bin_of(size)].count++;
        bins[bin_of(size)].sum += size;
        light += size;
    }
    target = MAX(target, 1);
    for (unsigned bin = BIN_COUNT; bin-- > 0;) {
        if (!bins[bin].count)
            continue;
        if (bins[bin].count >= target || bins[bin].sum / bins[bin].count <= light / target)
            break;
        target -= bins[bin].count;
        light -= bins[bin].sum;
    }
    return light / target + 1;
}

// The row that is not drawn is left with no stack.
static void join(struct pool *pool, struct profile_row *row, GRand *random)
{
    struct profile_row *other = pool->drawn;

    pool->weight += size_of(row);
    if (!other || g_rand_double(random) * (double)pool->weight < (double)size_of(row))
        pool->drawn = row;
    else
        other = row;
    if (!other)
        return;
    pool->drawn->count += other->count;
    pool->drawn->weight += other->weight;
    pool->drawn->is_estimate = true;
    pool->drawn->observations = 1;
    other->stack = STACK_EMPTY;
}

static void pool_light_rows(const struct stack_tree *stacks, struct row_table *rows,
                            uint64_t pool_weight)
{
    g_autofree uint32_t *places = stack_tree_places(stacks);
    g_autofree uint32_t *order = row_table_order(rows, places, stack_tree_size(stacks));
    g_autoptr(GHashTable) pools = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GRand) random = g_rand_new_with_seed(g_random_int());

    for (uint32_t i = 0; i < rows->size; i++) {
        struct profile_row *row = &rows->entries[order[i]].row;
        if (size_of(row) >= pool_weight)
            continue;

        struct pool *pool = g_hash_table_lookup(pools, row->labels);
        if (!pool) {
            pool = g_new0(struct pool, 1);
            g_hash_table_insert(pools, (void *)row->labels, pool);
        }
        join(pool, row, random);
        if (pool->weight >= pool_weight)
            *pool = (struct pool){0};
    }
}

void thinning_apply(struct stack_tree *stacks, struct row_table *rows, uint32_t target)
{
    pool_light_rows(stacks, rows, find_pool_weight(rows, target));

    g_autofree uint32_t *ids = g_new0(uint32_t, stack_tree_size(stacks));
    for (uint32_t i = 0; i < rows->size; i++)
        ids[rows->entries[i].row.stack] = true;
    stack_tree_keep(stacks, ids);
    row_table_restack(rows, ids);
}

int64_t thinning_memory(const struct stack_tree *stacks, const struct row_table *rows)
{
    return (int64_t)sizeof(uint32_t) * (2 * (int64_t)stack_tree_size(stacks) + rows->size);
}
