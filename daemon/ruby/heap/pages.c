#include "ruby/heap/pages.h"

#include <string.h>

#include "base/error.h"

#define LIST_ATTEMPTS 16
#define DARRAY_HEADER 16
#define COMPACT_COUNT 16   // from profile.minor_gc_count
#define IS_COMPACTING 0x40 // among the collector's flags
#define MODE_MASK     0x3
#define MODE_MARKING  1
#define AGE_FLAGS     0x60
#define AGE_BITS      2

static GArray *read_list(const struct heap_reader *reader)
{
    const struct ruby *ruby = reader->ruby;
    const uint64_t field = ruby->vm->walk.gc_counts - reader->layout->page_list;
    const uint64_t list = memory_word(&ruby->memory, field);
    const bool has_size = reader->layout->page_list_has_size;
    const uint64_t count = memory_word(&ruby->memory, has_size ? list : field + WORD_BYTES);

    if (!count || count > MIN(reader->mapped_bytes, (uint64_t)reader->allowance) >>
                      ruby->vm->layout->page.size_log)
        return NULL;

    g_autoptr(GArray) pages = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), (guint)count);
    g_array_set_size(pages, (guint)count);
    return memory_read(&ruby->memory, list + (has_size ? DARRAY_HEADER : 0), pages->data,
                       count * WORD_BYTES)
               ? g_steal_pointer(&pages)
               : NULL;
}

static int compare_words(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static void sort_uniquely(GArray *words)
{
    uint64_t *items = (uint64_t *)words->data;
    guint kept = 0;

    g_array_sort(words, compare_words);
    for (guint i = 0; i < words->len; i++) {
        if (kept == 0 || items[i] != items[kept - 1])
            items[kept++] = items[i];
    }
    g_array_set_size(words, kept);
}

// A page that is added or removed moves those after it, so that one read may skip some. Two reads
// together skip none that stayed, and a page that has gone fails its own check later.
GArray *heap_pages_list(struct heap_reader *reader, GError **error)
{
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        g_autoptr(GArray) first = read_list(reader);
        g_autoptr(GArray) second = read_list(reader);

        if (first && second) {
            sort_uniquely(g_array_append_vals(first, second->data, second->len));
            return g_steal_pointer(&first);
        }
    }
    g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                "cannot read the heap of pid %d: its list of pages was not found",
                reader->ruby->memory.pid);
    return NULL;
}

// The descriptor comes first. A page that is swept between the two reads then only seems to have
// dead objects where it has new ones.
bool heap_page_read(struct heap_reader *reader, uint64_t descriptor, struct heap_page_copy *copy)
{
    const struct memory *memory = &reader->ruby->memory;
    const struct page_bitmaps *bitmaps = &reader->layout->bitmaps;
    const struct heap_page *page = &copy->page;

    heap_reader_forget(reader);
    return walk_heap_page(memory, &reader->ruby->vm->layout->page, descriptor, &copy->page) &&
           page->total_slots > 0 && page->start % WORD_BYTES == 0 &&
           page->slot_size % RUBY_SMALLEST_SLOT == 0 &&
           page->slot_size <= HEAP_MAX_SLOT_WORDS * WORD_BYTES &&
           memory_read(memory, descriptor, copy->descriptor, heap_descriptor_size(bitmaps)) &&
           memory_read(memory, page->start, copy->slots, page->total_slots * page->slot_size);
}

bool heap_page_is_spare(struct heap_reader *reader, uint64_t descriptor)
{
    uint32_t sizes;

    return reader->layout->page_list_has_size &&
           heap_read(reader, descriptor, &sizes, sizeof(sizes)) && sizes == 0;
}

static uint64_t bits_at(const struct heap_page_copy *copy, size_t bitmap, size_t bit)
{
    return copy->descriptor[bitmap / WORD_BYTES + bit / 64] >> bit % 64;
}

enum slot_life heap_page_slot(const struct heap_reader *reader, const struct heap_page_copy *copy,
                              uint32_t index, struct heap_slot *slot)
{
    const struct page_bitmaps *bitmaps = &reader->layout->bitmaps;
    const uint32_t offset = index * copy->page.slot_size;

    *slot = (struct heap_slot){copy->page.start + offset, &copy->slots[offset / WORD_BYTES],
                               copy->page.slot_size};

    const uint32_t type = heap_slot_type(slot);
    if (type == RUBY_T_NONE || type == RUBY_T_ZOMBIE || type == RUBY_T_MOVED)
        return SLOT_FREE;

    const uint32_t page_mask = (1U << reader->ruby->vm->layout->page.size_log) - 1;
    const uint32_t bit = (uint32_t)(slot->address & page_mask) / RUBY_SMALLEST_SLOT;
    if (bits_at(copy, bitmaps->unprotected + bitmaps->words * WORD_BYTES, bit) & 1)
        return SLOT_SURVIVOR;
    if (((const uint8_t *)copy->descriptor)[bitmaps->flags] & 1)
        return SLOT_DEAD;

    const bool has_aged = bitmaps->ages ? bits_at(copy, bitmaps->ages, bit * AGE_BITS) & 3
                                        : slot->words[0] & AGE_FLAGS;
    return has_aged || (bits_at(copy, bitmaps->unprotected, bit) & 1) ? SLOT_SURVIVOR : SLOT_YOUNG;
}

int64_t heap_compactions(const struct heap_reader *reader)
{
    const struct ruby *ruby = reader->ruby;
    uint8_t flags = 0;

    memory_read(&ruby->memory, ruby->vm->walk.gc_flags, &flags, sizeof(flags));
    // The flag is set from the start of the collection, but nothing moves while it marks.
    return flags & IS_COMPACTING && (flags & MODE_MASK) != MODE_MARKING
               ? -1
               : (int64_t)(memory_word(&ruby->memory, ruby->vm->walk.gc_counts + COMPACT_COUNT) &
                           INT64_MAX);
}
