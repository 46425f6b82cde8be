// The names of IDs, which are all that a C method has for a name.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ruby/vm.h"

// rb_id_table, in which a class keeps its methods or its constants by their IDs' serial numbers.
struct id_table {
    uint32_t capacity;
    uint32_t counts[2];
    uint64_t items;
};

struct id_table_item {
    uint32_t serial;
    uint32_t collided;
    uint64_t entry;
};

// Sets the VM's `symbol_names` from a copy of its variables.
bool ruby_ids_search(const struct ruby *ruby, const uint64_t *variables, size_t count);
uint64_t ruby_id_serial(uint64_t id);
// The Ruby string that names the ID, or 0.
uint64_t ruby_id_string(const struct ruby *ruby, uint64_t id);
// NULL if it has none.
char *ruby_id_name(const struct ruby *ruby, uint64_t id);
// NULL if the value is none.
char *ruby_static_symbol_name(const struct ruby *ruby, uint64_t value);
