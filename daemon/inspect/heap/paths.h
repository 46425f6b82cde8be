// Paths of holders, root first, each with the objects that end it.
#pragma once

#include "inspect/heap/heap.h"

struct holder_paths;

struct holder_paths *holder_paths_new(void);
void holder_paths_free(struct holder_paths *paths);

// `parent` with a holder's name after it. A path that is too long ends in one frame that stands for
// all the rest.
uint32_t holder_paths_hold(struct holder_paths *paths, uint32_t parent, const struct frame *holder);
// Counts objects of a class at `parent`, and returns the path for what they hold. One that repeats
// itself, as a list's does, leads back to where it did so first.
uint32_t holder_paths_count(struct holder_paths *paths, uint32_t parent, const struct frame *klass,
                            struct heap_amount amount);
size_t holder_paths_memory(const struct holder_paths *paths);

// With about `limit` paths at most. The smallest are folded together, and keep their classes.
void holder_paths_add_to(const struct holder_paths *paths, uint32_t limit, struct profile *profile);
