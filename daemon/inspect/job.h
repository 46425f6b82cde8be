// Has a worker read one process, since that may stall, and hands back what it has made.
#pragma once

#include "ruby/vm.h"

#define INSPECTION_MAX_ARGUMENTS 4096

struct inspection {
    const char *subject; // for messages: "threads"
    // It runs in the worker, with a copy of the arguments. NULL on failure.
    GBytes *(*inspect)(const struct ruby *ruby, const void *arguments, GError **error);
    size_t argument_size;
    bool is_background; // as in process/workers.h
};

// Only the process's pid and VM are used.
GBytes *inspection_run(const struct inspection *inspection, const struct ruby *ruby,
                       const void *arguments, GError **error);
