// Where the collector pauses, found without symbols and whatever the compiler has inlined.
//
// From 3.1, Ruby reads the process's CPU clock as each pause begins and as it ends. Each site is an
// instruction that was decoded from the start of its function, so a probe can safely go there.
#pragma once

#include "bpf/sites.h"
#include "process/code_search.h"
#include "ruby/layout.h"

struct gc_site {
    uint64_t address;
    struct probe_operand operand;
};

// An array of struct gc_site: the calls that read that clock. The operand is where the time goes.
GArray *gc_sites_of_clock(struct code_search *code);
// The same for the stores that set the collector's mode to sweeping, which before 3.3 is all that
// divides a pause. The operand is the object space.
GArray *gc_sites_of_sweep(struct code_search *code, const struct ruby_layout *layout);
