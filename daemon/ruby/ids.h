// The names of IDs, which are all that a C method has for a name.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ruby/vm.h"

// Sets the VM's `symbol_names` from a copy of its variables.
bool ruby_ids_search(const struct ruby *ruby, const uint64_t *variables, size_t count);
uint64_t ruby_id_serial(uint64_t id);
// The Ruby string that names the ID, or 0.
uint64_t ruby_id_string(const struct ruby *ruby, uint64_t id);
// NULL if it has none.
char *ruby_id_name(const struct ruby *ruby, uint64_t id);
// NULL if the value is none.
char *ruby_static_symbol_name(const struct ruby *ruby, uint64_t value);
