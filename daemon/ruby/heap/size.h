// The memory that an object takes: its slot, and what Ruby has allocated for it.
#pragma once

#include "ruby/heap/data_types.h"

// For plain objects, strings, arrays and hashes it is `ObjectSpace.memsize_of`. What a C library
// allocates for itself cannot be told, and is left out.
uint64_t ruby_slot_bytes(struct heap_reader *reader, struct data_types *types,
                         const struct heap_slot *slot);
// The same for one object by itself, of a Ruby that has a layout. It remembers nothing, so all but
// strings, arrays, hashes and, before 3.2, plain objects count only their slot.
uint64_t ruby_object_size(const struct ruby *ruby, const struct ruby_object *object,
                          uint32_t slot_size);
// Whether it is a class, a method or a part of one, rather than the program's data.
bool ruby_slot_is_code(const struct heap_reader *reader, const struct heap_slot *slot);
