// The further proof that a version with no table of its own must pass.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ruby/vm.h"

// Whether the thread's stack can be walked and named, with every program counter inside its code.
bool ruby_prove_stack(const struct ruby *ruby, uint64_t thread);
