// Single values of a running program, read without a pass over its heap.
#pragma once

#include "ruby/heap/variables.h"

#define RUBY_TRUE 0x14

struct ruby_values {
    struct heap_reader *reader;
    struct ruby_variables *variables;
    GHashTable *names; // by ID
};

// An object, with room for its words.
struct ruby_copy {
    struct heap_slot slot;
    uint64_t words[HEAP_MAX_SLOT_WORDS];
};

// It fails as heap_reader_new() does.
struct ruby_values *ruby_values_new(const struct ruby *ruby, GError **error);
void ruby_values_free(struct ruby_values *values);
// Starts on another value: what was read before is forgotten, and the allowance is renewed.
void ruby_values_begin(struct ruby_values *values);

// It lasts as long as `values`. NULL if the ID has none.
const char *ruby_values_name(struct ruby_values *values, uint64_t id);
bool ruby_values_copy(struct ruby_values *values, uint64_t value, struct ruby_copy *copy);
// False if it is no Float.
bool ruby_values_float(struct ruby_values *values, uint64_t value, double *number);
// An instance variable of a plain object; 0, which is also `false`, if there is none.
uint64_t ruby_values_variable(struct ruby_values *values, uint64_t object, const char *name);
// Likewise `Thread.current[name]`, for the fiber with this execution context.
uint64_t ruby_values_fiber_local(struct ruby_values *values, uint64_t context, const char *name);

// These give an array of uint64_t from the start of an Array, or of a Hash's keys and values in
// turn. It is empty for anything else. `*has_more` says whether there are over `limit` entries.
GArray *ruby_values_elements(struct ruby_values *values, uint64_t array, guint limit,
                             bool *has_more);
GArray *ruby_values_pairs(struct ruby_values *values, uint64_t hash, guint limit, bool *has_more);

typedef struct ruby_values ruby_values_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ruby_values_t, ruby_values_free)
