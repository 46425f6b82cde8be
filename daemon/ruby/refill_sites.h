// Where the allocator takes a heap page to allocate from. That code is inlined, so it is told by
// what it does: it reads the page's list of free slots, then zeroes the list and their count.
#pragma once

#include "bpf/events.h"
#include "process/code_search.h"
#include "process/moves.h"
#include "ruby/layout.h"

// The first of the two stores, or a jump that leads there. The page's descriptor is still whole.
struct refill_site {
    uint64_t address;
    struct probe_operand page; // the register that holds the descriptor's address, or else 0
};

// An array of struct refill_site. Each starts an instruction, but may be other code
// that looks the same: walk_fresh_page() tells at each hit.
GArray *refill_sites_find(const struct code_search *code, const struct ruby_layout *layout);
// The same for the code of one function.
GArray *refill_sites_in(const struct machine_code *function, const struct heap_page_layout *page);
