// Reads the many small pieces of memory that a heap's objects point at.
//
// The heap is moving, and may be hostile. So nothing that is read is trusted, and all reads draw on
// one allowance: objects that all claim the same huge buffer cannot make a reading endless.
#pragma once

#include "ruby/heap/layout.h"
#include "ruby/vm.h"

#define HEAP_MAX_SLOT_WORDS 80
#define HEAP_ITEMS_WORDS    1020 // a multiple of every item's size

// One object, as its page was copied.
struct heap_slot {
    uint64_t address;
    const uint64_t *words;
    uint32_t size; // in bytes
};

struct heap_reader {
    const struct ruby *ruby;
    const struct heap_objects_layout *layout;
    uint64_t mapped_bytes;      // no object can own more
    int64_t allowance;          // in bytes; once it is negative, every read fails
    GArray *anonymous;          // of struct mapping: where malloc and the stacks are
    struct heap_blocks *blocks; // NULL if none are kept
    struct heap_shapes *shapes; // NULL until ruby/heap/shapes.c needs it
};

// Why this Ruby's heap cannot be read, as static text; or NULL.
const char *heap_reader_obstacle(const struct ruby_vm *vm);
struct heap_reader *heap_reader_new(const struct ruby *ruby, GError **error);
void heap_reader_free(struct heap_reader *reader);

// Small reads are served from blocks that were read before, until they are forgotten.
bool heap_read(struct heap_reader *reader, uint64_t address, void *to, size_t size);
void heap_reader_forget(struct heap_reader *reader);
// 0 if it cannot be read.
uint64_t heap_word(struct heap_reader *reader, uint64_t address);
// How many words from `address` on are anonymous memory. A pointer that is only guessed is followed
// no further, since reading a file's or a device's pages may hang, or do something.
uint64_t heap_anonymous_words(const struct heap_reader *reader, uint64_t address);
// The size of a block from glibc's malloc. With another allocator there is hardly ever what looks
// like one before it, and then this gives `otherwise`.
uint64_t heap_block_words(struct heap_reader *reader, uint64_t address, uint64_t otherwise);

static inline uint32_t heap_slot_type(const struct heap_slot *slot)
{
    return slot->words[0] & RUBY_TYPE_MASK;
}

static inline uint32_t heap_slot_imemo(const struct heap_slot *slot)
{
    return (slot->words[0] >> RUBY_IMEMO_SHIFT) & 0xf;
}

// Goes through an array of any length in the target.
struct heap_items {
    struct heap_reader *reader;
    uint64_t address; // of the first that is not in `words`
    uint64_t left;
    uint32_t item_words;
    uint32_t next;
    uint32_t filled;
    uint64_t words[HEAP_ITEMS_WORDS];
};

void heap_items_start(struct heap_items *items, struct heap_reader *reader, uint64_t address,
                      uint64_t count, uint32_t item_words);
bool heap_items_fill(struct heap_items *items);

// NULL at the end, and from the first that cannot be read.
static inline const uint64_t *heap_items_next(struct heap_items *items)
{
    if (items->next == items->filled && !heap_items_fill(items))
        return NULL;
    items->next += items->item_words;
    return &items->words[items->next - items->item_words];
}

typedef struct heap_reader heap_reader_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(heap_reader_t, heap_reader_free)
