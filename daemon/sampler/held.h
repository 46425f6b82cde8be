// A named stack with its labels, kept beyond the call that delivered it.
#pragma once

#include "profile/sample.h"

struct held {
    uint32_t pid;
    uint32_t tid;
    const struct labels *labels;
    uint32_t depth;
    const struct frame *frames[]; // leaf first
};

// Copies the sample's stack under a `leaf`, which may be NULL.
struct held *held_new(const struct sample *sample, const struct frame *leaf);
void held_set_label(struct held *held, const char *key, const char *value);
// With no amounts. It borrows from `held`.
struct sample held_sample(const struct held *held, int64_t time_ns);
bool held_has_frames_of(const struct held *held, const struct held *other);
// Stands for up to `depth` of its frames, from the leaf.
uint64_t held_hash_frames(const struct held *held, uint32_t depth);
void held_free(struct held *held);
