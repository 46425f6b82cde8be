// Tells machine code that came from a file from code that a JIT wrote.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "process/maps.h"
#include "process/memory.h"

// Starts zeroed, and reads the process's memory map only when it has to.
struct code_map {
    GArray *mappings;
    bool is_current;
};

// NULL if it is not from a file, or the map could not be read. It lasts until the next call.
const struct mapping *code_map_find(struct code_map *map, const struct memory *memory,
                                    uint64_t address);
bool code_map_is_generated(struct code_map *map, const struct memory *memory, uint64_t address);
// To be called when the process may have mapped another file.
void code_map_invalidate(struct code_map *map);
// A fork starts with its parent's mappings, and may be gone before they could be read.
void code_map_inherit(struct code_map *map, const struct code_map *parent);
void code_map_clear(struct code_map *map);
