#include "ruby/heap/contents.h"

#include <string.h>

#define TYPED_FLAGS      3 // before 4.0, as a word in the object
#define TYPED_EMBEDDED   2
#define TYPE_IS_EMBEDDED 1 // from 4.0 on, in the pointer to the type
#define LINE_COUNT       2 // the word in insns_info

uint64_t ruby_shared_root(const struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint64_t flags = slot->words[0];

    if (!(flags & reader->layout->shared_flag))
        return 0;
    if (heap_slot_type(slot) == RUBY_T_STRING)
        return flags & RUBY_STRING_ON_HEAP ? slot->words[STRING_SHARED] : 0;
    return flags & RUBY_ARRAY_EMBEDDED ? 0 : slot->words[ARRAY_SHARED];
}

struct value_run ruby_array_elements(const struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint32_t mask = reader->ruby->vm->layout->array_length_mask;
    const uint64_t *words = slot->words;

    if (!(words[0] & RUBY_ARRAY_EMBEDDED))
        return (struct value_run){.address = words[ARRAY_POINTER], .count = words[ARRAY_LENGTH]};
    return (struct value_run){
        .address = slot->address + ARRAY_FIRST * WORD_BYTES,
        .copied = &words[ARRAY_FIRST],
        .count =
            MIN((words[0] & mask) >> __builtin_ctz(mask), slot->size / WORD_BYTES - ARRAY_FIRST),
    };
}

bool ruby_hash_table(struct heap_reader *reader, const struct heap_slot *slot,
                     struct ruby_table *table)
{
    const size_t first = OBJECT_FIRST + 1;

    if (!(slot->words[0] & RUBY_HASH_HAS_TABLE))
        return false;
    if (!reader->layout->embeds_tables)
        return hash_table_read(reader, slot->words[OBJECT_FIRST], table);
    // The copy of the header may have been made in the middle of a rebuild.
    return (slot->size >= (first + HASH_TABLE_WORDS) * WORD_BYTES &&
            hash_table_parse(reader, slot->address + first * WORD_BYTES, &slot->words[first],
                             table)) ||
           hash_table_read(reader, slot->address + first * WORD_BYTES, table);
}

void ruby_hash_each(struct heap_reader *reader, const struct heap_slot *slot, table_entry_fn *take,
                    void *data)
{
    const size_t first = OBJECT_FIRST + 2; // past the default and the hints
    const size_t count =
        MIN(slot->words[0] >> RUBY_HASH_BOUND_SHIFT & RUBY_HASH_BOUND_MASK, RUBY_HASH_SMALL_PAIRS);
    uint64_t pairs[RUBY_HASH_SMALL_PAIRS][2];
    struct ruby_table table;

    if (slot->words[0] & RUBY_HASH_HAS_TABLE) {
        if (ruby_hash_table(reader, slot, &table))
            ruby_table_each(reader, &table, take, data);
        return;
    }
    if (reader->layout->embeds_tables && slot->size >= first * WORD_BYTES + sizeof(pairs))
        memcpy(pairs, &slot->words[first], sizeof(pairs));
    else if (reader->layout->embeds_tables || !count ||
             !heap_read(reader, slot->words[OBJECT_FIRST], pairs, count * sizeof(*pairs)))
        return;
    for (size_t i = 0; i < count; i++) {
        if (pairs[i][0] != reader->layout->undefined)
            take(pairs[i][0], pairs[i][1], data);
    }
}

uint64_t ruby_hash_default(const struct heap_reader *reader, const struct heap_slot *slot)
{
    return slot->words[OBJECT_FIRST + !reader->layout->embeds_tables];
}

bool ruby_iseq_parts(struct heap_reader *reader, uint64_t body, struct iseq_parts *parts)
{
    const struct body_layout *layout = &reader->layout->body;
    const uint64_t *words = parts->words;
    uint32_t counts[6];
    uint64_t caches = 0;

    if (!heap_read(reader, body, parts->words, layout->size) ||
        (uint32_t)words[BODY_TYPE_AND_SIZE] > ISEQ_PLAIN)
        return false;
    memcpy(counts, (const uint8_t *)words + layout->counts, sizeof(counts));
    for (size_t i = 1; i <= layout->cache_counts; i++)
        caches += counts[i];
    parts->code =
        (struct value_run){.address = words[BODY_CODE], .count = words[BODY_TYPE_AND_SIZE] >> 32};
    parts->locals =
        (struct value_run){.address = words[layout->locals / WORD_BYTES], .count = counts[0]};
    parts->caches = (struct value_run){.address = words[layout->caches / WORD_BYTES],
                                       .count = caches * layout->cache_words};
    parts->calls = (struct value_run){.address = words[layout->caches / WORD_BYTES + 1],
                                      .count = (uint64_t)counts[1 + layout->cache_counts] *
                                               layout->call_words};
    parts->catches = words[layout->catches / WORD_BYTES];
    parts->line_count =
        (uint32_t)words[reader->ruby->vm->layout->body_lines / WORD_BYTES + LINE_COUNT];
    return true;
}

struct data_object ruby_data_object(const struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint64_t *words = slot->words;
    const uint64_t second = words[DATA_FIRST_TYPE + 1];
    struct data_object object = {.address = words[DATA_POINTER]};
    bool is_embedded = false;

    if (reader->layout->flags_typed_data && words[0] & RUBY_DATA_IS_TYPED) {
        object.type = second & ~(uint64_t)TYPE_IS_EMBEDDED;
        is_embedded = second & TYPE_IS_EMBEDDED;
    } else if (!reader->layout->flags_typed_data && second && second <= TYPED_FLAGS) {
        object.type = words[DATA_FIRST_TYPE];
        is_embedded = second & TYPED_EMBEDDED;
    } else {
        object.has_marker = words[DATA_FIRST_TYPE] != 0;
    }
    if (is_embedded) {
        object.address = slot->address + DATA_POINTER * WORD_BYTES;
        object.embedded_words = slot->size / WORD_BYTES - DATA_POINTER;
    }
    return object;
}
