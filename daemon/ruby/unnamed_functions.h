// Finds an interpreter's own functions where it has no symbols, each by a text that only it uses.
#pragma once

#include "process/code_search.h"

// Of size 0 unless exactly one fits. It starts where the call frame information says that a
// function does, and other code calls it there, so a probe can safely go at that address.
struct elf_range unnamed_function_find(const struct elf_file *file, const struct code_search *code,
                                       const char *name);
