// A key that leaves the kernel's table may still be in samples that wait in the ring, for any
// length of time if the daemon is stopped. So it is only retired, and goes once a sample from well
// after that has come.
#include "sampler/known_callers.h"

#include "base/clock.h"

#define POOL_BYTES  (4 << 20)
#define SEEN_KEYS   16384
#define SWEEP_NS    (60 * NS_PER_SECOND)
#define IDLE_SWEEPS 3

struct kept_set {
    struct pooled_stack *stacks[CALLERS_WAYS];
    uint32_t used_sweeps[CALLERS_WAYS];
};

struct known_callers {
    volatile struct callers_set *listed;
    struct stack_pool *pool;
    GHashTable *retiring; // by key, since the last sweep
    GHashTable *retired;  // and before it
    uint32_t sweeps;
    int64_t sweep_due_ns;
    struct kept_set kept[CALLERS_SETS];
    uint32_t seen[SEEN_KEYS];
};

struct known_callers *known_callers_new(struct callers_set *listed)
{
    struct known_callers *known = g_new0(struct known_callers, 1);

    known->listed = listed;
    known->pool = stack_pool_new(POOL_BYTES);
    known->retiring = pooled_stack_table_new();
    known->retired = pooled_stack_table_new();
    return known;
}

void known_callers_free(struct known_callers *known)
{
    for (uint32_t set = 0; set < CALLERS_SETS; set++) {
        for (uint32_t way = 0; way < CALLERS_WAYS; way++)
            pooled_stack_unref(known->kept[set].stacks[way]);
    }
    g_hash_table_unref(known->retiring);
    g_hash_table_unref(known->retired);
    stack_pool_free(known->pool);
    g_free(known);
}

static void retire(struct known_callers *known, uint32_t set, uint32_t way)
{
    g_hash_table_insert(known->retiring, GSIZE_TO_POINTER(known->listed[set].keys[way]),
                        g_steal_pointer(&known->kept[set].stacks[way]));
    known->listed[set].keys[way] = 0;
}

// CALLERS_WAYS if it has none. The key 0 finds a free one.
static uint32_t way_of(const struct known_callers *known, uint32_t set, uint64_t key)
{
    uint32_t way = 0;

    while (way < CALLERS_WAYS && known->listed[set].keys[way] != key)
        way++;
    return way;
}

// CALLERS_WAYS if all are in use since the last sweep.
static uint32_t free_way(struct known_callers *known, uint32_t set)
{
    for (uint32_t way = 0; way < CALLERS_WAYS && way_of(known, set, 0) == CALLERS_WAYS; way++) {
        if (known->kept[set].used_sweeps[way] != known->sweeps)
            retire(known, set, way);
    }
    return way_of(known, set, 0);
}

void known_callers_offer(struct known_callers *known, uint64_t key, uint64_t family,
                         const struct sample *callers)
{
    const uint32_t set = CALLERS_SET_OF(key);
    uint32_t *seen = &known->seen[(key >> 32) % SEEN_KEYS];
    const bool has_recurred = *seen == (uint32_t)key;

    *seen = (uint32_t)key;
    if (!has_recurred || way_of(known, set, key) < CALLERS_WAYS)
        return;

    const uint32_t way = free_way(known, set);
    if (way == CALLERS_WAYS)
        return;
    known->kept[set].stacks[way] = stack_pool_get(known->pool, family, callers);
    known->kept[set].used_sweeps[way] = known->sweeps;
    if (known->kept[set].stacks[way])
        known->listed[set].keys[way] = key;
}

const struct pooled_stack *known_callers_find(struct known_callers *known, uint64_t key)
{
    const uint32_t set = CALLERS_SET_OF(key);
    const uint32_t way = way_of(known, set, key);

    if (way < CALLERS_WAYS) {
        known->kept[set].used_sweeps[way] = known->sweeps;
        return known->kept[set].stacks[way];
    }

    const struct pooled_stack *stack = g_hash_table_lookup(known->retiring, GSIZE_TO_POINTER(key));
    return stack ? stack : g_hash_table_lookup(known->retired, GSIZE_TO_POINTER(key));
}

void known_callers_age(struct known_callers *known, int64_t sample_ns, int64_t now_ns)
{
    if (sample_ns < known->sweep_due_ns)
        return;
    g_hash_table_unref(known->retired);
    known->sweeps++;
    for (uint32_t set = 0; set < CALLERS_SETS; set++) {
        for (uint32_t way = 0; way < CALLERS_WAYS; way++) {
            if (known->kept[set].stacks[way] &&
                known->sweeps - known->kept[set].used_sweeps[way] > IDLE_SWEEPS)
                retire(known, set, way);
        }
    }
    known->retired = known->retiring;
    known->retiring = pooled_stack_table_new();
    known->sweep_due_ns = now_ns + SWEEP_NS;
}
