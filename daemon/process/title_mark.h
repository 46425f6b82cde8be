// Tells in one read whether a process may have changed its title, which it does in place.
#pragma once

#include "process/memory.h"

struct title_mark {
    uint64_t address; // of its first argument; 0 until that is known
    uint64_t hash;
};

// Whether the start of the title is as it was at the last call. False if that cannot be told.
bool title_mark_holds(struct title_mark *mark, const struct memory *memory);
