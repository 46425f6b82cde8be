#include "sampler/held.h"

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

void held_free(struct held *held)
{
    if (!held)
        return;
    for (uint32_t i = 0; i < held->depth; i++)
        frame_unref(held->frames[i]);
    labels_unref(held->labels);
    g_free(held);
}
