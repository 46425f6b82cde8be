#include "store/stack_weights.h"

#include <math.h>
#include <string.h>

#include "profile/hash.h"

#define KNOWN_FRAME_BITS 14
#define BIN_SHIFT        20 // a float's exponent and three more bits pick its bin
#define BIN_COUNT        (1U << (31 - BIN_SHIFT))

struct known_frame {
    const struct frame *frame;
    uint64_t hash;
};

struct stack_weights {
    unsigned bits;
    float *counters;
    // The stack of the row before, and at each depth the weight that is yet to reach its counter.
    uint32_t depth;
    uint64_t hashes[STACK_PATH_MAX_DEPTH + 1];
    float pending[STACK_PATH_MAX_DEPTH + 1];
    struct known_frame known[1U << KNOWN_FRAME_BITS];
};

struct stack_weights *stack_weights_new(uint32_t node_count)
{
    struct stack_weights *weights = g_new0(struct stack_weights, 1);

    weights->bits = g_bit_storage(node_count) + 1;
    weights->counters = g_new0(float, (size_t)1 << weights->bits);
    return weights;
}

void stack_weights_free(struct stack_weights *weights)
{
    if (weights)
        g_free(weights->counters);
    g_free(weights);
}

int64_t stack_weights_memory(const struct stack_weights *weights)
{
    return (int64_t)(sizeof(*weights) + (sizeof(float) << weights->bits));
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * HASH_MULTIPLIER;
    return hash ^ hash >> 29;
}

// Of its text, since an equal frame of another file may be at another address.
static uint64_t hash_frame(struct stack_weights *weights, const struct frame *frame)
{
    struct known_frame *known = &weights->known[hash_add(0, frame) >> (64 - KNOWN_FRAME_BITS)];

    if (known->frame != frame) {
        const struct function *function = frame->function;
        const uint64_t text = mix(mix(0, g_str_hash(function->name)), g_str_hash(function->file));

        *known = (struct known_frame){frame, mix(mix(text, (uint32_t)frame->line), frame->address)};
    }
    return known->hash;
}

static float *counter_at(const struct stack_weights *weights, uint32_t depth)
{
    return &weights->counters[weights->hashes[depth] >> (64 - weights->bits)];
}

static void enter(struct stack_weights *weights, uint32_t depth, const struct frame *frame)
{
    weights->hashes[depth] = mix(weights->hashes[depth - 1], hash_frame(weights, frame));
}

static void leave_to(struct stack_weights *weights, uint32_t depth)
{
    for (; weights->depth > depth; weights->depth--) {
        *counter_at(weights, weights->depth) += weights->pending[weights->depth];
        weights->pending[weights->depth - 1] += weights->pending[weights->depth];
        weights->pending[weights->depth] = 0;
    }
}

void stack_weights_add(struct stack_weights *weights, const struct stack_path *path, int64_t weight)
{
    leave_to(weights, path->unchanged);
    while (weights->depth < path->depth) {
        weights->depth++;
        enter(weights, weights->depth, path->frames[weights->depth]);
        __builtin_prefetch(counter_at(weights, weights->depth));
    }
    weights->pending[path->depth] += fabsf((float)weight);
}

void stack_weights_end_part(struct stack_weights *weights)
{
    leave_to(weights, 0);
    memset(weights->known, 0, sizeof(weights->known));
}

union float_bits {
    float value;
    uint32_t bits;
};

float stack_weights_threshold(const struct stack_weights *weights, uint32_t node_count)
{
    uint32_t bins[BIN_COUNT] = {0};
    uint32_t bin = (union float_bits){INFINITY}.bits >> BIN_SHIFT;

    for (size_t i = 0; i < (size_t)1 << weights->bits; i++)
        bins[(union float_bits){weights->counters[i]}.bits >> BIN_SHIFT]++;

    uint32_t chosen = bin;
    for (uint32_t count = 0; bin > 1 && count + bins[bin - 1] <= node_count;) {
        count += bins[--bin];
        chosen = bins[bin] ? bin : chosen;
    }
    return (union float_bits){.bits = chosen << BIN_SHIFT}.value;
}

float stack_weights_find(struct stack_weights *weights, uint32_t depth, const struct frame *frame)
{
    enter(weights, depth, frame);
    return *counter_at(weights, depth);
}
