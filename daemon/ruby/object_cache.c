#include "ruby/object_cache.h"

#include <string.h>

#define WORD            sizeof(uint64_t)
#define RACTOR_WORDS    112
#define MAX_CACHE_WORDS 64

static size_t cache_words(const struct ruby_layout *layout)
{
    return layout->heap.pool_count * layout->cache.pool_size / WORD;
}

// Every pool is empty or has a page of its own slot size, and some list leads into its page.
static bool is_cache(const struct ruby *ruby, const uint64_t *words)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    bool has_slot = false;

    for (uint32_t i = 0; i < layout->heap.pool_count; i++) {
        const uint64_t *pool = &words[i * layout->cache.pool_size / WORD];
        const uint64_t list = pool[0];
        const uint64_t address = pool[layout->cache.page / WORD];
        struct heap_page page;

        if (!list && !address)
            continue;
        if ((list && !walk_is_pointer(list)) ||
            !walk_heap_page(&ruby->memory, &layout->page, address, &page) ||
            page.slot_size != (uint32_t)RUBY_SMALLEST_SLOT << i ||
            (list && !walk_page_has_slot(&page, list)))
            return false;
        has_slot |= list != 0;
    }
    return has_slot;
}

static bool is_cache_at(const struct ruby *ruby, uint64_t address)
{
    uint64_t words[MAX_CACHE_WORDS];

    return memory_read(&ruby->memory, address, words, cache_words(ruby->vm->layout) * WORD) &&
           is_cache(ruby, words);
}

static uint64_t find_in_heap(const struct ruby *ruby)
{
    const struct ruby_vm *vm = ruby->vm;
    const uint64_t heap = vm->walk.gc_flags - vm->layout->gc_flags + vm->layout->heap.pools;

    return vm->walk.gc_flags && is_cache_at(ruby, heap) ? heap : 0;
}

// Its place moves with patch releases and the C library, but is past the Ractor's running context.
static uint64_t find_in_ractor(const struct ruby *ruby)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const uint64_t ractor =
        memory_word(&ruby->memory, ruby_vm_main_thread(ruby) + THREAD_RACTOR * WORD);
    uint64_t words[RACTOR_WORDS];
    const size_t count = memory_read_words(&ruby->memory, ractor, words, RACTOR_WORDS);

    for (size_t i = ruby->vm->walk.ractor_running / WORD; i < count; i++) {
        if (!layout->cache.is_apart) {
            if (i + cache_words(layout) <= count && is_cache(ruby, &words[i]))
                return ractor + i * WORD;
        } else if (walk_is_pointer(words[i]) && is_cache_at(ruby, words[i] + WORD)) {
            return words[i] + WORD; // after the count of allocations since the last step of marking
        }
    }
    return 0;
}

bool object_cache_find(const struct ruby *ruby, uint64_t freelist_words[COUNTER_POOLS])
{
    const struct ruby_layout *layout = ruby->vm->layout;

    memset(freelist_words, 0, COUNTER_POOLS * WORD);
    if (!layout->cache.pool_size || cache_words(layout) > MAX_CACHE_WORDS)
        return false;

    const uint64_t first = layout->has_ractors ? find_in_ractor(ruby) : find_in_heap(ruby);
    for (size_t i = 0; first && i < MIN(layout->heap.pool_count, COUNTER_POOLS); i++)
        freelist_words[i] = first + i * layout->cache.pool_size;
    return first != 0;
}

uint64_t object_cache_count_pending(const struct ruby *ruby,
                                    const uint64_t freelist_words[COUNTER_POOLS])
{
    const uint8_t offset = ruby->vm->layout->cache.uncounted;
    uint64_t count = 0;

    for (size_t i = 0; offset && i < COUNTER_POOLS && freelist_words[i]; i++)
        count += memory_word(&ruby->memory, freelist_words[i] + offset);
    return count;
}
