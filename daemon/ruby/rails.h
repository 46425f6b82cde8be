// Whether a process has loaded Rails.
#pragma once

#include <stdint.h>

#include "ruby/vm.h"

enum rails_use {
    RAILS_UNKNOWN,
    RAILS_LOADED,
    RAILS_ABSENT,
};

// One process's. It starts zeroed.
struct rails_search {
    enum rails_use found;
    uint64_t next; // in $LOADED_FEATURES, so that a search which a shortage ends can go on later
};

// The first answer that is known stands, so the process must have loaded its app.
enum rails_use rails_search(struct rails_search *search, const struct ruby *ruby);
