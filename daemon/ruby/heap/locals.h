// A control frame's receiver, and the variables that its code can see.
#pragma once

#include "ruby/heap/values.h"
#include "ruby/reader.h"

#define RUBY_MAX_LOCALS 100

struct ruby_activation {
    uint64_t self;
    uint64_t environment;
};

struct ruby_local {
    const char *name; // it lasts as long as the `struct ruby_values`
    uint64_t address;
    uint64_t value;
    bool is_given_block; // Ruby has yet to make a Proc of it, and until then `value` is nil
};

// False unless the stack of `context` still has that code in that place.
bool ruby_activation_read(const struct ruby *ruby, uint64_t context,
                          const struct control_frame *frame, struct ruby_activation *activation);
// An array of struct ruby_local, as `binding.local_variables` has them: its own, then those of the
// code around it.
GArray *ruby_locals_read(struct ruby_values *values, const struct control_frame *frame,
                         const struct ruby_activation *activation);
