// $LOADED_FEATURES, which shows what has been loaded, and by its growth that a require has.
#pragma once

#include "ruby/vm.h"

// The address of the VM's variable that holds it, or 0.
uint64_t ruby_find_loaded_features(const struct ruby *ruby);
// 0 if it cannot be read.
uint64_t ruby_count_features(const struct ruby *ruby, uint64_t variable);
// Whether a feature's path ends with `suffix`. It begins at `*next`, which it moves past those that
// do not, so that a search which a shortage ends can go on later.
bool ruby_has_feature(const struct ruby *ruby, uint64_t variable, const char *suffix,
                      uint64_t *next);
