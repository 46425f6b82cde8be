#include "ruby/heap/tables.h"

#include "ruby/ids.h"

#define LEAST_POWER    2
#define GREATEST_POWER 32
#define BINLESS_POWER  4
#define HASH_ENTRY     3 // words
#define SET_ENTRY      2
#define ID_ENTRY       2
#define DELETED        UINT64_MAX
#define LARGE_ENTRIES  256
#define ATTEMPTS       4
#define HASH_BINS      3
#define ENTRY_COUNT    2 // the word in a header

// Both headers end with the first and the last entry in use, and their array.
static bool parse(const struct heap_reader *reader, uint64_t address, const uint64_t *words,
                  size_t word_count, uint32_t entry_words, struct ruby_table *table)
{
    const uint8_t power = (uint8_t)words[0];
    const uint8_t bin_power = (uint8_t)(words[0] >> 8);
    const uint8_t bin_size_log = (uint8_t)(words[0] >> 16);
    const uint64_t first = words[word_count - 3];
    const uint64_t end = words[word_count - 2];
    const uint64_t entries = words[word_count - 1];
    const bool has_bins = entry_words == HASH_ENTRY ? words[HASH_BINS] != 0 : power > BINLESS_POWER;

    if (power < LEAST_POWER || power > GREATEST_POWER || bin_power != power + 1 ||
        bin_size_log > 3 || first > end || end > UINT64_C(1) << power ||
        words[ENTRY_COUNT] > UINT64_C(1) << power || !walk_is_pointer(entries))
        return false;
    *table = (struct ruby_table){
        .address = address,
        .entries = entries + first * entry_words * WORD_BYTES,
        .count = end - first,
        .bytes = ((uint64_t)entry_words * WORD_BYTES << power) +
                 (has_bins ? UINT64_C(1) << (bin_power + bin_size_log) : 0),
        .entry_words = entry_words,
    };
    return table->bytes <= reader->mapped_bytes;
}

bool hash_table_parse(const struct heap_reader *reader, uint64_t address,
                      const uint64_t words[HASH_TABLE_WORDS], struct ruby_table *table)
{
    return parse(reader, address, words, HASH_TABLE_WORDS, HASH_ENTRY, table);
}

bool hash_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table)
{
    uint64_t words[HASH_TABLE_WORDS];

    return heap_read(reader, address, words, sizeof(words)) &&
           hash_table_parse(reader, address, words, table);
}

bool set_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table)
{
    uint64_t words[SET_TABLE_WORDS];

    return heap_read(reader, address, words, sizeof(words)) &&
           parse(reader, address, words, SET_TABLE_WORDS, SET_ENTRY, table);
}

bool id_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table)
{
    struct id_table header;

    if (!heap_read(reader, address, &header, sizeof(header)) || !header.capacity ||
        (header.capacity & (header.capacity - 1)) || header.counts[0] > header.counts[1] ||
        header.counts[1] > header.capacity || !walk_is_pointer(header.items))
        return false;
    *table = (struct ruby_table){
        .address = address,
        .entries = header.items,
        .count = header.capacity,
        .bytes = (uint64_t)header.capacity * ID_ENTRY * WORD_BYTES,
        .entry_words = ID_ENTRY,
        .is_by_id = true,
    };
    return table->bytes <= reader->mapped_bytes;
}

bool named_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table)
{
    return hash_table_read(reader, address, table) || id_table_read(reader, address, table);
}

static void take_entries(struct heap_reader *reader, const struct ruby_table *table,
                         table_entry_fn *take, void *data)
{
    struct heap_items items;

    heap_items_start(&items, reader, table->entries, table->count, table->entry_words);
    for (const uint64_t *entry; (entry = heap_items_next(&items));) {
        if (table->is_by_id && (uint32_t)entry[0])
            take((uint64_t)(uint32_t)entry[0] << RUBY_ID_SCOPE_BITS, entry[1], data);
        else if (!table->is_by_id && entry[0] != DELETED)
            take(entry[1], table->entry_words == HASH_ENTRY ? entry[2] : 0, data);
    }
}

// A queue's first entry moves on without a rebuild, and then the two ranges still overlap.
static bool has_moved(const struct ruby_table *before, const struct ruby_table *now)
{
    return now->bytes != before->bytes ||
           now->entries - before->entries > before->count * before->entry_words * WORD_BYTES;
}

// Losing a large table's entries would turn the very thing that grows into garbage.
void ruby_table_each(struct heap_reader *reader, const struct ruby_table *table,
                     table_entry_fn *take, void *data)
{
    bool (*const read)(struct heap_reader *, uint64_t, struct ruby_table *) =
        table->is_by_id                   ? id_table_read
        : table->entry_words == SET_ENTRY ? set_table_read
                                          : hash_table_read;
    struct ruby_table now = *table;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const struct ruby_table before = now;

        take_entries(reader, &before, take, data);
        if (before.count < LARGE_ENTRIES)
            return;
        heap_reader_forget(reader);
        if (read(reader, before.address, &now) && !has_moved(&before, &now))
            return;
    }
}
