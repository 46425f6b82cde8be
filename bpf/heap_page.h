// Reading the descriptor of a heap page, in the kernel and in the daemon alike.
#pragma once

#include "bpf/page_layout.h"
#include "bpf/walk/object.h"

#define HEAP_PAGE_WORDS 8 // those of the descriptor that hold every field of the layout

struct heap_page {
    __u64 start; // of its lowest slot
    __u64 freelist;
    __u32 total_slots;
    __u32 free_slots;
    __u32 slot_size;
};

// A page that the allocator is about to take.
struct fresh_page {
    __u64 first_slot; // the one that is handed out first
    __u32 free_slots;
    __u32 slot_size;
};

// Linux 5.10 refuses a variable index into the stack.
WALK_INLINE __u64 walk_page_word(const __u64 words[HEAP_PAGE_WORDS], __u8 offset)
{
    __u64 found = 0;

    for (__u32 i = 0; i < HEAP_PAGE_WORDS; i++) {
        __u64 word = words[i];

        WALK_OPAQUE(word);
        if (offset == i * sizeof(word))
            found = word;
    }
    return found;
}

WALK_INLINE __u32 walk_page_count(__u64 first_word, __u8 offset)
{
    return (__u16)(first_word >> (offset % sizeof(first_word) * 8));
}

// False unless its slots fit in a body whose header points back at `address`.
WALK_INLINE bool walk_heap_page(const struct memory *memory, const struct heap_page_layout *layout,
                                __u64 address, struct heap_page *page)
{
    const __u64 size = 1ULL << layout->size_log;
    __u64 words[HEAP_PAGE_WORDS];
    __u64 owner;

    if (!walk_is_pointer(address) || !memory_read(memory, address, words, sizeof(words)))
        return false;
    *page = (struct heap_page){
        .start = walk_page_word(words, layout->start),
        .freelist = walk_page_word(words, layout->freelist),
        .total_slots = walk_page_count(words[0], layout->total_slots),
        .free_slots = walk_page_count(words[0], layout->free_slots),
        .slot_size = layout->has_slot_size ? walk_page_count(words[0], 0) : RUBY_SMALLEST_SLOT,
    };
    const __u64 body = page->start & -size;
    return page->slot_size >= RUBY_SMALLEST_SLOT && page->slot_size % sizeof(__u64) == 0 &&
           page->free_slots <= page->total_slots &&
           page->start - body + (__u64)page->total_slots * page->slot_size <= size &&
           memory_read(memory, body, &owner, sizeof(owner)) && owner == address;
}

WALK_INLINE bool walk_page_has_slot(const struct heap_page *page, __u64 slot)
{
    const __u64 offset = slot - page->start;

    return offset < (__u64)page->total_slots * page->slot_size && offset % page->slot_size == 0;
}

// False unless `address` is that of a heap page with a list of free slots. It takes two reads.
WALK_INLINE bool walk_fresh_page(const struct memory *memory, const struct heap_page_layout *layout,
                                 __u64 address, struct fresh_page *fresh)
{
    struct heap_page page;

    if (!walk_heap_page(memory, layout, address, &page) || !page.free_slots ||
        !walk_page_has_slot(&page, page.freelist))
        return false;
    *fresh = (struct fresh_page){page.freelist, page.free_slots, page.slot_size};
    return true;
}
