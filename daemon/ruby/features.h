// $LOADED_FEATURES, whose growth shows that a require has loaded something.
#pragma once

#include "ruby/vm.h"

// The address of the VM's variable that holds it, or 0.
uint64_t ruby_find_loaded_features(const struct ruby *ruby);
// 0 if it cannot be read.
uint64_t ruby_count_features(const struct ruby *ruby, uint64_t variable);
