#include "ruby/heap/shapes.h"

#include <string.h>

#include "ruby/object.h"

#define CACHED_SHAPES  1024
#define MAX_SHAPE_SIZE 40
#define SHAPE_NAME     8
#define SHAPE_ROOT     0
#define SHAPE_VARIABLE 1
// From 4.0 on, an id has flags above its index.
#define INDEX_MASK  ((1U << 19) - 1)
#define COMPLEX_BIT (1U << 27)

struct heap_shapes {
    uint64_t list; // 0 if it was not found
    struct cached_shape {
        struct ruby_shape shape;
        bool is_read;
    } cached[CACHED_SHAPES];
};

static bool read_shape(struct heap_reader *reader, uint64_t list, uint32_t id,
                       struct ruby_shape *shape, uint8_t *type)
{
    const struct shape_layout *layout = &reader->layout->shape;
    uint8_t bytes[MAX_SHAPE_SIZE];

    if (!heap_read(reader, list + (uint64_t)id * layout->size, bytes, layout->size))
        return false;
    *type = bytes[layout->type];
    *shape = (struct ruby_shape){
        .id = id, .is_complex = layout->complex_type && *type == layout->complex_type};
    memcpy(&shape->parent, bytes + layout->parent, sizeof(shape->parent));
    memcpy(&shape->count, bytes + layout->count, layout->count_size);
    memcpy(&shape->capacity, bytes + layout->count + layout->count_size, layout->count_size);
    if (*type == SHAPE_VARIABLE)
        memcpy(&shape->name, bytes + SHAPE_NAME, sizeof(shape->name));
    return true;
}

// The tree's structure starts with the list of shapes and then the root, which is the first of
// them.
static bool is_tree(struct heap_reader *reader, const uint64_t words[2])
{
    struct ruby_shape root;
    uint8_t type;

    return words[0] == words[1] && heap_anonymous_words(reader, words[0]) &&
           read_shape(reader, words[0], 0, &root, &type) && type == SHAPE_ROOT &&
           root.parent == SHAPE_NO_PARENT && root.count == 0;
}

// That structure is one of the interpreter's variables or, before 4.0, one points at it.
static uint64_t find_list(struct heap_reader *reader)
{
    size_t count;
    g_autofree uint64_t *variables = ruby_read_variables(reader->ruby, &count);

    for (size_t i = 0; i + 1 < count; i++) {
        uint64_t words[2];

        if (is_tree(reader, &variables[i]))
            return variables[i];
        if (heap_anonymous_words(reader, variables[i]) &&
            heap_read(reader, variables[i], words, sizeof(words)) && is_tree(reader, words))
            return words[0];
    }
    return 0;
}

bool ruby_shape_read(struct heap_reader *reader, uint32_t id, struct ruby_shape *shape)
{
    if (!reader->shapes) {
        reader->shapes = g_new0(struct heap_shapes, 1);
        reader->shapes->list =
            reader->ruby->vm->shapes ? reader->ruby->vm->shapes : find_list(reader);
    }

    struct cached_shape *cached = &reader->shapes->cached[id % CACHED_SHAPES];
    uint8_t type;

    if (!cached->is_read || cached->shape.id != id)
        cached->is_read = reader->shapes->list &&
                          read_shape(reader, reader->shapes->list, id, &cached->shape, &type);
    *shape = cached->shape;
    return cached->is_read;
}

bool ruby_shape_of(struct heap_reader *reader, const struct heap_slot *slot,
                   struct ruby_shape *shape)
{
    const uint32_t id = (uint32_t)(slot->words[0] >> RUBY_SHAPE_SHIFT);

    if (reader->layout->shape.complex_type)
        return ruby_shape_read(reader, id, shape);
    if (!ruby_shape_read(reader, id & INDEX_MASK, shape))
        return false;
    shape->is_complex = id & COMPLEX_BIT;
    return true;
}
