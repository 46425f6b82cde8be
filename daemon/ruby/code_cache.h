// One process's named code, by identity (bpf/walk/identity.h), so that no entry can go stale.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "profile/frame.h"
#include "ruby/vm.h"

struct code_cache;

struct named_frame {
    const struct frame *frame; // borrowed; NULL if it is torn, gone, or past the budget
    bool is_torn;
    bool replaces_caller; // a rescue or ensure clause
};

struct code_cache *code_cache_new(void);
void code_cache_free(struct code_cache *cache);
// Comes before each sample. It keeps the cache within its size, so it may free any earlier frame.
void code_cache_prepare(struct code_cache *cache, const struct raw_sample *sample);
// Without `has_pc`, the frame has its code's first line.
struct named_frame code_cache_name(struct code_cache *cache, const struct ruby *ruby,
                                   const struct raw_frame *raw, int64_t time_ns, bool has_pc);
