// A heap's pages, and what the collector knows of each slot in them.
#pragma once

#include "ruby/heap/reader.h"

#define HEAP_DESCRIPTOR_WORDS 217 // the longest, with its bitmaps

enum slot_life {
    SLOT_FREE,
    SLOT_DEAD,     // the collector has found it to be garbage, and has yet to free it
    SLOT_YOUNG,    // made since the last collection, and so as likely garbage as not
    SLOT_SURVIVOR, // it has been through a collection, or its age is not kept
};

struct heap_page_copy {
    struct heap_page page;
    uint64_t descriptor[HEAP_DESCRIPTOR_WORDS];
    uint64_t slots[RUBY_PAGE_SIZE / WORD_BYTES];
};

// As far as the last bitmap that is read.
static inline size_t heap_descriptor_size(const struct page_bitmaps *bitmaps)
{
    return (bitmaps->ages ? bitmaps->ages : bitmaps->unprotected) + 2 * bitmaps->words * WORD_BYTES;
}

// The addresses of all descriptors, as an array of uint64_t.
GArray *heap_pages_list(struct heap_reader *reader, GError **error);
// False if it has no slots, or is a page no longer. The reader forgets its blocks, which would be
// older than the objects that point into them.
bool heap_page_read(struct heap_reader *reader, uint64_t descriptor, struct heap_page_copy *copy);
// From 3.4 on, the list has the pages that no pool uses too.
bool heap_page_is_spare(struct heap_reader *reader, uint64_t descriptor);
enum slot_life heap_page_slot(const struct heap_reader *reader, const struct heap_page_copy *copy,
                              uint32_t index, struct heap_slot *slot);

// Equal before and after a reading unless objects were moved meanwhile; -1 while they are.
int64_t heap_compactions(const struct heap_reader *reader);
