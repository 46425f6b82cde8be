// Which machine code stands for a sample's Ruby frames, so that a native stack can stop there.
#pragma once

#include "native/unwinder.h"
#include "ruby/vm.h"

// For one process. Starts zeroed.
struct machine_code {
    GHashTable *functions; // of C methods, by identity
    uint64_t loops[NATIVE_MAX_LOOPS];
    uint32_t loop_count;
};

struct native_bounds machine_code_bounds(struct machine_code *code, const struct ruby *ruby,
                                         const struct raw_sample *sample);
void machine_code_clear(struct machine_code *code);
