// Functions' names by address.
#pragma once

#include <stdint.h>

#include "process/elf_file.h"

struct symbols;

struct symbols *symbols_new(void);
void symbols_free(struct symbols *symbols);
// Of memory. It is bounded: symbols that do not fit are left out.
size_t symbols_bytes(const struct symbols *symbols);

// Of two that start together, the one that is added first wins, unless its name is the uglier. A
// size of 0 reaches to the next.
void symbols_add(struct symbols *symbols, const char *name, struct elf_range range);
// Once all are in.
void symbols_sort(struct symbols *symbols);
// NULL unless a symbol covers the address: the nearest would be a wrong name.
const char *symbols_find(const struct symbols *symbols, uint64_t address);

// The running kernel's. There are none without the right to see their addresses.
struct symbols *symbols_of_kernel(void);
