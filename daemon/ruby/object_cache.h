// The lists of free slots that objects are allocated from, one for each size pool.
#pragma once

#include "ruby/vm.h"

// The address of each list's head in the main Ractor or, before Ractors, in the heap; 0 for a pool
// that the version lacks. A collection empties the lists, so this fails until the next allocation.
// The addresses hold as long as the VM runs.
bool object_cache_find(const struct ruby *ruby, uint64_t freelist_words[COUNTER_POOLS]);
// The objects that have been allocated from those lists, but are not in the VM's counters yet.
uint64_t object_cache_count_pending(const struct ruby *ruby,
                                    const uint64_t freelist_words[COUNTER_POOLS]);
