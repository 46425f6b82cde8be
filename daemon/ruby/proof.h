// The further proof that a Ruby must pass unless its table was taken from a release of its version.
#pragma once

#include <stdint.h>

#include "ruby/vm.h"

// The part of the calibrated VM that the table does not fit, or NULL. `klass` is any class.
const char *ruby_find_misfit(const struct ruby *ruby, uint64_t main_thread, uint64_t klass);
