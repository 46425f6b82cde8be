#include "sampler/held.h"

#include <string.h>

#include "profile/hash.h"

struct held *held_new(const struct sample *sample, const struct frame *leaf)
{
    struct held *held = g_malloc(sizeof(*held) + (sample->depth + 1) * sizeof(*held->frames));

    *held = (struct held){sample->pid, sample->tid, labels_ref(sample->labels), 0};
    if (leaf)
        held->frames[held->depth++] = frame_ref(leaf);
    for (uint32_t i = 0; i < sample->depth; i++)
        held->frames[held->depth++] = frame_ref(sample->frames[i]);
    return held;
}

void held_set_label(struct held *held, const char *key, const char *value)
{
    const struct labels *labels = labels_with(held->labels, key, value);

    labels_unref(held->labels);
    held->labels = labels;
}

struct sample held_sample(const struct held *held, int64_t time_ns)
{
    return (struct sample){.time_ns = time_ns,
                           .pid = held->pid,
                           .tid = held->tid,
                           .labels = held->labels,
                           .depth = held->depth,
                           .frames = held->frames};
}

bool held_has_frames_of(const struct held *held, const struct held *other)
{
    return held->depth == other->depth &&
           memcmp(held->frames, other->frames, held->depth * sizeof(*held->frames)) == 0;
}

uint64_t held_hash_frames(const struct held *held, uint32_t depth)
{
    uint64_t hash = 0;

    for (uint32_t i = 0; i < MIN(depth, held->depth); i++)
        hash = hash_add(hash, held->frames[i]);
    return hash;
}

void held_free(struct held *held)
{
    if (!held)
        return;
    for (uint32_t i = 0; i < held->depth; i++)
        frame_unref(held->frames[i]);
    labels_unref(held->labels);
    g_free(held);
}
