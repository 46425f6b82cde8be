// What is known of the C structures that objects wrap, by the names of their types.
#pragma once

#include "ruby/heap/contents.h"

enum data_kind {
    DATA_LEAF,   // it holds no object, or none that it keeps alive
    DATA_OPAQUE, // it holds some, and where must be guessed
    DATA_VALUES, // they are among its first words
    DATA_BLOCK,  // a proc or a binding
    DATA_THREAD,
    DATA_FIBER,
    DATA_SET,
    DATA_WEAK_KEYS,
    DATA_CALL_CACHES,
};

struct data_type {
    const char *name; // NULL if it has none
    enum data_kind kind;
    uint32_t words; // in its structure; 0 if unknown
};

struct data_types;

struct data_types *data_types_new(struct heap_reader *reader);
void data_types_free(struct data_types *types);
// It lasts as long as `types`.
const struct data_type *data_types_find(struct data_types *types, const struct data_object *object);
