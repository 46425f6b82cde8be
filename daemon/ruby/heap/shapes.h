// From 3.2 on, an object's flags name its shape: a node in a tree of instance variables' names.
#pragma once

#include "ruby/heap/reader.h"

#define SHAPE_NO_PARENT UINT32_MAX

struct ruby_shape {
    uint32_t id;
    uint32_t parent;
    uint32_t count;    // of variables
    uint32_t capacity; // for them
    uint64_t name;     // the ID of the last one, if this shape added it; else 0
    bool is_complex;   // the variables are in a table instead
};

bool ruby_shape_read(struct heap_reader *reader, uint32_t id, struct ruby_shape *shape);
bool ruby_shape_of(struct heap_reader *reader, const struct heap_slot *slot,
                   struct ruby_shape *shape);
