// Strings, arrays and type checks in a target's heap.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/walk/object.h"
#include "ruby/vm.h"

bool ruby_read(const struct ruby *ruby, uint64_t value, struct ruby_object *object);
bool ruby_read_typed(const struct ruby *ruby, uint64_t value, enum ruby_type type,
                     struct ruby_object *object);
// `kind` is one of RUBY_IMEMO_*.
bool ruby_read_imemo(const struct ruby *ruby, uint64_t value, uint64_t kind,
                     struct ruby_object *object);
bool ruby_is(const struct ruby *ruby, uint64_t value, enum ruby_type type);
// 0 if it is no array or has no such element.
uint64_t ruby_array_at(const struct ruby *ruby, uint64_t value, uint64_t index);
// As valid UTF-8, cut at a few kilobytes. NULL if it is no string.
char *ruby_string(const struct ruby *ruby, uint64_t value);
bool ruby_string_equals(const struct ruby *ruby, uint64_t value, const char *text);

// A copy of the interpreter's variables, to search in. The caller frees it.
uint64_t *ruby_read_variables(const struct ruby *ruby, size_t *count);
