#include "ruby/heap/index.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static uint32_t add_page(struct heap_index *index, const struct heap_reader *reader,
                         uint64_t descriptor, const struct heap_page_copy *copy)
{
    struct indexed_page page = {.start = copy->page.start,
                                .descriptor = descriptor,
                                .slot_size = copy->page.slot_size,
                                .span = copy->page.slot_size * copy->page.total_slots,
                                .first = index->end};
    uint32_t number = index->end;
    uint32_t count = 0;

    for (uint32_t i = 0; i < copy->page.total_slots; i++) {
        const uint32_t bit = i * (page.slot_size / RUBY_SMALLEST_SLOT);
        struct heap_slot slot;
        const enum slot_life state = heap_page_slot(reader, copy, i, &slot);

        if (state != SLOT_YOUNG && state != SLOT_SURVIVOR)
            continue;
        page.bits[bit / 64] |= UINT64_C(1) << bit % 64;
        if (number / 8 == index->young->len)
            g_byte_array_append(index->young, (const uint8_t[]){0}, 1);
        if (state == SLOT_YOUNG && heap_slot_type(&slot) != RUBY_T_STRING)
            bits_add(index->young->data, number);
        number++;
    }
    for (size_t i = 0; i < INDEX_PAGE_WORDS; i++) {
        page.before[i] = (uint16_t)count;
        count += (uint32_t)__builtin_popcountll(page.bits[i]);
    }
    g_array_append_val(index->pages, page);
    return count;
}

static uint32_t first_place(const struct heap_index *index, uint64_t address)
{
    return (uint32_t)((address >> index->page_log) * GOLDEN_RATIO >> (64 - index->table_log));
}

static uint32_t next_place(const struct heap_index *index, uint32_t place)
{
    return (place + 1) & ((1U << index->table_log) - 1);
}

static void fill_table(struct heap_index *index)
{
    uint64_t highest = 0;

    index->lowest = UINT64_MAX;
    index->table_log = g_bit_storage(index->pages->len) + 1;
    index->table = g_new0(uint32_t, (size_t)1 << index->table_log);
    for (guint i = 0; i < index->pages->len; i++) {
        const uint64_t start = g_array_index(index->pages, struct indexed_page, i).start;
        uint32_t place = first_place(index, start);

        while (index->table[place])
            place = next_place(index, place);
        index->table[place] = i + 1;
        index->lowest = MIN(index->lowest, start);
        highest = MAX(highest, start + RUBY_PAGE_SIZE);
    }
    index->span = highest ? highest - index->lowest : 0;
}

struct heap_index *heap_index_new(struct heap_reader *reader, const GArray *descriptors,
                                  uint32_t limit)
{
    g_autofree struct heap_page_copy *copy = g_new(struct heap_page_copy, 1);
    struct heap_index *index = g_new(struct heap_index, 1);

    *index = (struct heap_index){
        .pages = g_array_new(FALSE, FALSE, sizeof(struct indexed_page)),
        .end = 1,
        .young = g_byte_array_append(g_byte_array_new(), (const uint8_t[]){0}, 1),
        .page_log = reader->ruby->vm->layout->page.size_log,
    };
    for (guint i = 0; i < descriptors->len && index->end <= limit; i++) {
        const uint64_t descriptor = g_array_index(descriptors, uint64_t, i);

        if (heap_page_read(reader, descriptor, copy))
            index->end += add_page(index, reader, descriptor, copy);
    }
    if (index->end > limit) {
        heap_index_free(index);
        return NULL;
    }
    fill_table(index);
    return index;
}

void heap_index_free(struct heap_index *index)
{
    if (!index)
        return;
    g_array_unref(index->pages);
    g_byte_array_unref(index->young);
    g_free(index->table);
    g_free(index);
}

uint32_t heap_index_find_in(const struct indexed_page *page, uint64_t address)
{
    const uint32_t bit = (uint32_t)(address - page->start) / RUBY_SMALLEST_SLOT;
    const uint64_t through = page->bits[bit / 64] << (63 - bit % 64);

    return through >> 63
               ? page->first + page->before[bit / 64] + (uint32_t)__builtin_popcountll(through) - 1
               : HEAP_NO_OBJECT;
}

static const struct indexed_page *page_of(const struct heap_index *index, uint64_t value)
{
    if (value % WORD_BYTES || value - index->lowest >= index->span)
        return NULL;
    for (uint32_t place = first_place(index, value); index->table[place];
         place = next_place(index, place)) {
        const struct indexed_page *page =
            &g_array_index(index->pages, struct indexed_page, index->table[place] - 1);

        if ((page->start ^ value) >> index->page_log == 0)
            return value - page->start < page->span ? page : NULL;
    }
    return NULL;
}

bool heap_index_covers(const struct heap_index *index, uint64_t value)
{
    return page_of(index, value) != NULL;
}

uint32_t heap_index_find(const struct heap_index *index, uint64_t value)
{
    const struct indexed_page *page = page_of(index, value);

    return page && (value - page->start) % RUBY_SMALLEST_SLOT == 0 ? heap_index_find_in(page, value)
                                                                   : HEAP_NO_OBJECT;
}

static int compare_with_page(const void *key, const void *item)
{
    const uint32_t number = *(const uint32_t *)key;
    const struct indexed_page *page = item;
    const uint32_t count = page->before[INDEX_PAGE_WORDS - 1] +
                           (uint32_t)__builtin_popcountll(page->bits[INDEX_PAGE_WORDS - 1]);

    return (number >= page->first + count) - (number < page->first);
}

uint64_t heap_index_address(const struct heap_index *index, uint32_t number)
{
    const struct indexed_page *page =
        bsearch(&number, index->pages->data, index->pages->len, sizeof(*page), compare_with_page);
    const uint32_t rank = number - page->first;
    size_t word = INDEX_PAGE_WORDS - 1;

    while (page->before[word] > rank)
        word--;

    uint64_t bits = page->bits[word];
    for (uint32_t skipped = page->before[word]; skipped < rank; skipped++)
        bits &= bits - 1;
    return page->start + (word * 64 + (uint64_t)__builtin_ctzll(bits)) * RUBY_SMALLEST_SLOT;
}
