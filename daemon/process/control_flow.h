// Where the code of an ELF file goes next. `from` must start an instruction, and then every address
// that is found does too, so that a probe can safely go there.
#pragma once

#include "process/elf_file.h"

// An array of struct elf_range: the calls through a pointer that soon follow, the first on each
// path. It is empty if a return is nearer.
GArray *control_flow_indirect_calls(const struct elf_file *file, uint64_t from);
// Whether `to` soon follows on some path, with no call through a pointer before it.
bool control_flow_reaches(const struct elf_file *file, uint64_t from, uint64_t to);
// Where a side path that is at its last few instructions meets the main path again; 0 if unknown.
uint64_t control_flow_rejoin(const struct elf_file *file, uint64_t from);
