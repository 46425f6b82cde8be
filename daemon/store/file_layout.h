// What a history file of version 2 has around the messages of proto/history.proto.
#pragma once

#include <stdint.h>

#include <glib.h>

#include "history.pb-c.h"

#define FILE_MAGIC "RBLOUPE2"

#define SECTION_STACKS  "stacks"
#define SECTION_SUMMARY "summary"
#define SECTION_DETAIL  "detail"

#define SECTION_MAX_UNPACKED ((size_t)256 << 20)
#define SECTION_MAX_ITEMS    (4U << 20)

// The Header follows, and then its sections. Each is a zlib stream of its own.
struct file_prefix {
    char magic[sizeof(FILE_MAGIC) - 1];
    uint32_t header_size; // both little-endian
    uint32_t header_expanded_size;
};

// Gives a message's list room for `count` items. `memory` is a GPtrArray that will free it.
#define NEW_COLUMN(memory, message, name, count)                                                   \
    g_ptr_array_add((memory), (message).name = g_malloc_n((message).n_##name = (count),            \
                                                          sizeof(*(message).name)))

// A copy of a message or a list, which `memory` will free.
static inline void *kept_copy(GPtrArray *memory, const void *original, size_t size)
{
    void *copy = g_memdup2(original, size);

    g_ptr_array_add(memory, copy);
    return copy;
}
