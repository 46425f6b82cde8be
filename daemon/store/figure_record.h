// A `struct figures` in a history file.
#pragma once

#include "store/record_type.h"

// Past so many in a file, the processes that were seen for the shortest time are pooled by service.
#define FIGURE_RECORD_MAX_PROCESSES 1000

extern const struct record_type figure_record_type;
