#include "ruby/features.h"

#include "ruby/object.h"

#define VM_WORDS 256

// The VM provides this feature first. A snapshot of the array comes later in the VM.
uint64_t ruby_find_loaded_features(const struct ruby *ruby)
{
    uint64_t words[VM_WORDS];
    const size_t count = memory_read_words(&ruby->memory, ruby->vm->walk.vm, words, VM_WORDS);

    for (size_t i = 0; i < count; i++) {
        if (ruby_string_equals(ruby, ruby_array_at(ruby, words[i], 0), "enumerator.so"))
            return ruby->vm->walk.vm + i * sizeof(uint64_t);
    }
    return 0;
}

uint64_t ruby_count_features(const struct ruby *ruby, uint64_t variable)
{
    struct ruby_object array;

    return ruby_read_typed(ruby, memory_word(&ruby->memory, variable), RUBY_T_ARRAY, &array) &&
                   !(array.words[0] & RUBY_ARRAY_EMBEDDED)
               ? array.words[ARRAY_LENGTH]
               : 0;
}
