// One process's named code, by identity (bpf/walk/identity.h), so that no entry can go stale.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "profile/frame.h"
#include "ruby/vm.h"

struct code_cache;
struct code;

struct code_cache *code_cache_new(void);
void code_cache_free(struct code_cache *cache);
// Keeps the cache within its size. It may free any code and its frames, so call it between samples.
void code_cache_trim(struct code_cache *cache);
// NULL if the code is no longer there to be read.
struct code *code_cache_find(struct code_cache *cache, const struct ruby *ruby,
                             const struct raw_frame *frame, int64_t time_ns);

bool code_is_torn(const struct code *code);
bool code_replaces_caller(const struct code *code);
// These are borrowed from the cache. With a `pc` outside the code, the two are the same.
const struct frame *code_frame_at(struct code *code, uint32_t pc);
const struct frame *code_first_frame(struct code *code);
