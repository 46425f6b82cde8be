// Instruction sequences: the compiled form of a method, block, class body or file.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "ruby/vm.h"

struct ruby_iseq {
    uint64_t address;
    enum iseq_type type;
    uint32_t size; // in words
    uint64_t code;
    uint64_t path;  // for ruby_iseq_path()
    uint64_t label; // a Ruby string
    int32_t first_line;
    uint64_t parent;
    uint64_t line_entries;
    uint32_t line_count;
    uint64_t line_index;
};

// The line of the instructions from `position` up to the next span's.
struct line_span {
    uint32_t position;
    int32_t line;
};

bool ruby_iseq_read(const struct ruby *ruby, uint64_t value, struct ruby_iseq *iseq);
// A new string, or NULL.
char *ruby_iseq_path(const struct ruby *ruby, uint64_t path);
// An array of `struct line_span`, never empty, the first at position 0. NULL on failure.
// `first_line` is its own or, for a rescue or ensure clause, that of the code around it.
GArray *ruby_iseq_lines(const struct ruby *ruby, const struct ruby_iseq *iseq, int32_t first_line);
