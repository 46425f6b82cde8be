#include "ruby/locks.h"

#include "bpf/walk/thread.h"
#include "ruby/object.h"

#define WORD         sizeof(uint64_t)
#define SEARCH_WORDS 64

static bool is_mutex(const struct ruby *ruby, uint64_t value, struct ruby_object *object)
{
    if (!ruby_read_typed(ruby, value, RUBY_T_DATA, object))
        return false;
    for (size_t i = DATA_FIRST_TYPE; i < DATA_POINTER; i++) {
        if (memory_holds_text(&ruby->memory, memory_word(&ruby->memory, object->words[i]), "mutex"))
            return true;
    }
    return false;
}

// `locking_mutex` moves with the C library, but it is the only field that can hold a Mutex.
uint64_t ruby_lock_awaited(const struct ruby *ruby, uint64_t thread)
{
    const size_t wanted = MIN(ruby->vm->layout->thread_name_near / WORD, SEARCH_WORDS);
    uint64_t words[SEARCH_WORDS];
    const size_t count = memory_read_words(&ruby->memory, thread, words, wanted);
    struct ruby_object object;

    for (size_t i = 0; i < count; i++) {
        if (is_mutex(ruby, words[i], &object))
            return object.address;
    }
    return 0;
}

static bool is_thread(const struct ruby *ruby, uint64_t address)
{
    const uint64_t context = memory_word(&ruby->memory, address + ruby->vm->layout->thread_context);
    struct walk_thread thread;

    return walk_thread_of_context(&ruby->memory, &ruby->vm->walk, context, &thread) == WALK_FOUND &&
           thread.address == address;
}

// Each fiber holds its context at the same offset, and a context names its fiber, then its thread.
static uint64_t thread_of_fiber(const struct ruby *ruby, uint64_t fiber)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const uint64_t context =
        memory_word(&ruby->memory, ruby_vm_main_thread(ruby) + layout->thread_context);
    const uint64_t offset =
        context - memory_word(&ruby->memory, context + layout->context_thread - WORD);

    return memory_word(&ruby->memory, fiber + offset + layout->context_thread);
}

// It starts with the thread in 2.7, with the fiber from 3.0, and with a serial and the thread
// in 4.0.
uint64_t ruby_lock_holder(const struct ruby *ruby, uint64_t mutex)
{
    struct ruby_object object;
    uint64_t words[2];

    if (!is_mutex(ruby, mutex, &object) ||
        !memory_read(&ruby->memory, object.words[DATA_POINTER], words, sizeof(words)) || !words[0])
        return 0;

    const uint64_t candidates[] = {words[0], words[1], thread_of_fiber(ruby, words[0])};
    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        if (is_thread(ruby, candidates[i]))
            return candidates[i];
    }
    return 0;
}
