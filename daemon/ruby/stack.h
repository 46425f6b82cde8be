// Turns the raw frames of a sample into the frames of a Ruby backtrace.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "profile/frame.h"
#include "ruby/code_cache.h"

enum stack_marker {
    MARKER_UNKNOWN,
    MARKER_TRUNCATED,
    MARKER_NATIVE,
    MARKER_GC,
    MARKER_MARKING,
    MARKER_SWEEPING,
    MARKER_NOT_OBSERVED,
    MARKER_COUNT,
};

// What a stack lacks.
enum stack_flaw {
    FLAW_TRUNCATED = 1 << 0,
    FLAW_UNREADABLE = 1 << 1,
    FLAW_TORN = 1 << 2,
    FLAW_CODE_GONE = 1 << 3,
    FLAW_OVER_BUDGET = 1 << 4,
    FLAW_STALLED = 1 << 5,
};

// Reused from sample to sample. Its frames are borrowed from the code cache.
struct ruby_stack {
    const struct frame *markers[MARKER_COUNT];
    uint32_t flaws;
    uint32_t depth;
    // How many of the frames are the leaf's callers, if all their names will hold; or else 0.
    uint32_t lasting_callers;
    bool leaf_replaces_caller;
    const struct frame *frames[RAW_MAX_FRAMES + 3]; // leaf first; room for a gap and the collector
    uint16_t raw_indexes[RAW_MAX_FRAMES + 3];       // of each; UINT16_MAX if it has none
};

struct ruby_stack *ruby_stack_new(void);
void ruby_stack_free(struct ruby_stack *stack);

// Compiled code does not keep the program counter up to date, so with `in_jit_code` the leaf is
// given its first line.
void ruby_stack_name(struct ruby_stack *stack, struct code_cache *cache,
                     const struct raw_sample *sample, bool in_jit_code);
// Completes a sample that had only its leaf, with the lasting callers of an earlier one. With none,
// they are unknown.
void ruby_stack_add_callers(struct ruby_stack *stack, const struct frame *const *callers,
                            uint32_t count);
