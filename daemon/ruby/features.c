#include "ruby/features.h"

#include "ruby/object.h"

#define VM_WORDS  256
#define BOX_WORDS 16

// The VM provides this feature first. A snapshot of the array comes later in the same struct.
static uint64_t find_in(const struct ruby *ruby, uint64_t address, const uint64_t *words,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ruby_string_equals(ruby, ruby_array_at(ruby, words[i], 0), "enumerator.so"))
            return address + i * sizeof(uint64_t);
    }
    return 0;
}

uint64_t ruby_find_loaded_features(const struct ruby *ruby)
{
    uint64_t words[VM_WORDS];
    const size_t count = memory_read_words(&ruby->memory, ruby->vm->walk.vm, words, VM_WORDS);
    uint64_t found = find_in(ruby, ruby->vm->walk.vm, words, count);

    // From 4.0 it is in a box. Unless boxes are enabled, the VM's root box is its main one too.
    for (size_t i = 1; !found && i < count; i++) {
        uint64_t box[BOX_WORDS];

        if (words[i] == words[i - 1] && walk_is_pointer(words[i]))
            found = find_in(ruby, words[i], box,
                            memory_read_words(&ruby->memory, words[i], box, BOX_WORDS));
    }
    return found;
}

uint64_t ruby_count_features(const struct ruby *ruby, uint64_t variable)
{
    struct ruby_object array;

    return ruby_read_typed(ruby, memory_word(&ruby->memory, variable), RUBY_T_ARRAY, &array) &&
                   !(array.words[0] & RUBY_ARRAY_EMBEDDED)
               ? array.words[ARRAY_LENGTH]
               : 0;
}
