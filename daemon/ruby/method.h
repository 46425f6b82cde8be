// What a method entry says of its method.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ruby/vm.h"

struct ruby_method {
    enum ruby_method_type type; // or another that we have no name for
    uint64_t iseq;              // of a METHOD_RUBY
    // A class and a name that belong together, even if it was called through an alias or a copy.
    uint64_t owner;
    uint64_t id;
    uint64_t definition;
    uint64_t serial;      // of that, in the order in which the process made them
    uint64_t entry_owner; // the class that has the alias or the copy
    bool is_original; // false if only the alias is left, so that `id` is not the name in the source
};

bool ruby_method_read(const struct ruby *ruby, uint64_t entry, struct ruby_method *method);
