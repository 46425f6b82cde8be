// Numbers a heap's objects from 1, and finds the number of an address. It takes under a byte an
// object: each page has a bit for each place where one starts, and counts of those bits.
#pragma once

#include "base/bits.h"
#include "ruby/heap/pages.h"

#define HEAP_NO_OBJECT   0
#define INDEX_PAGE_WORDS (RUBY_PAGE_SIZE / RUBY_SMALLEST_SLOT / 64 + 1)

struct indexed_page {
    uint64_t start;
    uint64_t descriptor;
    uint32_t slot_size;
    uint32_t span;  // of all its slots, in bytes
    uint32_t first; // the number of its first object
    uint16_t before[INDEX_PAGE_WORDS];
    uint64_t bits[INDEX_PAGE_WORDS];
};

struct heap_index {
    GArray *pages;     // of struct indexed_page, in the order of their numbers
    uint32_t end;      // one past the last number
    GByteArray *young; // a bit for each young object that can hold others
    uint32_t *table;   // each page's place + 1, by a hash of its address
    uint32_t table_log;
    uint32_t page_log;
    uint64_t lowest;
    uint64_t span;
};

// Of all but free and dead slots. NULL if there are more than `limit`.
struct heap_index *heap_index_new(struct heap_reader *reader, const GArray *descriptors,
                                  uint32_t limit);
void heap_index_free(struct heap_index *index);

// HEAP_NO_OBJECT for any word that is not the address of one.
uint32_t heap_index_find(const struct heap_index *index, uint64_t value);
// Whether it points anywhere into one of the pages.
bool heap_index_covers(const struct heap_index *index, uint64_t value);
// The number for an address that is known to be a slot of that page.
uint32_t heap_index_find_in(const struct indexed_page *page, uint64_t address);
uint64_t heap_index_address(const struct heap_index *index, uint32_t number);

static inline bool heap_index_is_young(const struct heap_index *index, uint32_t number)
{
    return bits_has(index->young->data, number);
}
