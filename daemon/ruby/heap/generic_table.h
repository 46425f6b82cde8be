// The one table in which Ruby keeps the instance variables of strings, arrays and other objects
// that have no room for them.
#pragma once

#include "ruby/heap/reader.h"

struct generic_table;

// A copy of it, which is empty if it was not found.
struct generic_table *generic_table_read(struct heap_reader *reader);
void generic_table_free(struct generic_table *table);
// What it has for the object, or 0.
uint64_t generic_table_find(const struct generic_table *table, uint64_t object);
