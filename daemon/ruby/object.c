#include "ruby/object.h"

#include <string.h>

#include "ruby/encoding.h"

#define MAX_STRING_SIZE    4096
#define MAX_VARIABLES_SIZE (4U << 20)

bool ruby_read(const struct ruby *ruby, uint64_t value, struct ruby_object *object)
{
    return walk_object(&ruby->memory, &ruby->vm->walk, value, object);
}

bool ruby_read_typed(const struct ruby *ruby, uint64_t value, enum ruby_type type,
                     struct ruby_object *object)
{
    return ruby_read(ruby, value, object) && walk_type(object) == type;
}

bool ruby_read_imemo(const struct ruby *ruby, uint64_t value, uint64_t kind,
                     struct ruby_object *object)
{
    return ruby_read(ruby, value, object) && walk_imemo(object) == kind;
}

bool ruby_is(const struct ruby *ruby, uint64_t value, enum ruby_type type)
{
    struct ruby_object object;

    return ruby_read_typed(ruby, value, type, &object);
}

uint64_t ruby_array_at(const struct ruby *ruby, uint64_t value, uint64_t index)
{
    const uint32_t length_mask = ruby->vm->layout->array_length_mask;
    struct ruby_object array;

    if (!ruby_read_typed(ruby, value, RUBY_T_ARRAY, &array))
        return 0;
    uint64_t length = array.words[ARRAY_LENGTH];
    uint64_t elements = array.words[ARRAY_POINTER];
    if (array.words[0] & RUBY_ARRAY_EMBEDDED) {
        length = (array.words[0] & length_mask) >> __builtin_ctz(length_mask);
        elements = array.address + ARRAY_FIRST * sizeof(uint64_t);
    }
    return index < length ? memory_word(&ruby->memory, elements + index * sizeof(uint64_t)) : 0;
}

static bool read_bytes(const struct ruby *ruby, uint64_t value, char to[MAX_STRING_SIZE],
                       size_t *size, uint32_t *encoding)
{
    struct ruby_object string;
    struct ruby_bytes bytes;

    if (!ruby_read(ruby, value, &string) || !walk_string(&ruby->vm->walk, &string, &bytes))
        return false;
    *size = MIN(bytes.length, MAX_STRING_SIZE);
    *encoding = (string.words[0] >> RUBY_ENCODING_SHIFT) & RUBY_ENCODING_MASK;

    const uint64_t offset = bytes.address - string.address;
    if (offset > sizeof(string.words) || offset + *size > sizeof(string.words))
        return memory_read(&ruby->memory, bytes.address, to, *size);
    memcpy(to, (const char *)string.words + offset, *size);
    return true;
}

char *ruby_string(const struct ruby *ruby, uint64_t value)
{
    char bytes[MAX_STRING_SIZE];
    size_t size;
    uint32_t encoding;

    if (!read_bytes(ruby, value, bytes, &size, &encoding))
        return NULL;
    return ruby_text_to_utf8(ruby, bytes, size, encoding, size == sizeof(bytes));
}

bool ruby_string_equals(const struct ruby *ruby, uint64_t value, const char *text)
{
    char bytes[MAX_STRING_SIZE];
    size_t size;
    uint32_t encoding;

    return read_bytes(ruby, value, bytes, &size, &encoding) && size == strlen(text) &&
           memcmp(bytes, text, size) == 0;
}

uint64_t *ruby_read_variables(const struct ruby *ruby, size_t *count)
{
    const size_t wanted = MIN(ruby->vm->data.size, MAX_VARIABLES_SIZE) / sizeof(uint64_t);
    uint64_t *words = g_new(uint64_t, wanted);

    *count = memory_read_words(&ruby->memory, ruby->vm->data.start, words, wanted);
    return words;
}
