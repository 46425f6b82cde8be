// A reading for the daemon: in a worker of its own, and within --max-memory.
#pragma once

#include "inspect/heap/heap.h"

// `slots` is about how many the heap has, or negative if that is unknown.
bool heap_read_in_worker(const struct ruby *ruby, int64_t slots, uint32_t max_paths,
                         struct heap_reading *reading, GError **error);
