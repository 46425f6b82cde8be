#include "ruby/object_size.h"

#define WORD sizeof(uint64_t)

#define T_HASH 0x08

#define SHARED                (1U << 12)
#define SHARED_BEFORE_3_4     (1U << 14)
#define ROOT_ARRAY            (1U << 24)
#define ROOT_ARRAY_BEFORE_3_2 (1U << 17)
#define HASH_HAS_TABLE        (1U << 15)
#define OBJECT_EMBEDDED       (1U << 13)

#define SMALL_HASH_SIZE  128
#define TABLE_IN_HASH    24 // from 3.3 on
#define TABLE_ENTRY_SIZE 24
#define MAX_TABLE_POWER  32
#define MAX_BIN_SIZE_LOG 3
#define MAX_CAPACITY     (UINT64_C(1) << 36)

enum {
    STRING_CAPACITY = 4,
    ARRAY_CAPACITY = 3,
    HASH_TABLE = 2,
    OBJECT_VARIABLE_COUNT = 2,
};

struct st_table {
    uint8_t entry_power;
    uint8_t bin_power;
    uint8_t bin_size_log;
    uint32_t rebuilds;
    uint64_t type;
    uint64_t entry_count;
    uint64_t bins;
    uint64_t entries_start;
    uint64_t entries_bound;
    uint64_t entries;
};

static bool is_before(const struct ruby_layout *layout, uint32_t major, uint32_t minor)
{
    return layout->major < major || (layout->major == major && layout->minor < minor);
}

static bool is_shared(const struct ruby_layout *layout, uint64_t flags)
{
    return flags & (is_before(layout, 3, 4) ? SHARED_BEFORE_3_4 : SHARED);
}

static uint64_t string_part(const struct ruby_layout *layout, const __u64 *words)
{
    const uint64_t capacity = words[STRING_CAPACITY];

    if ((words[0] & (RUBY_STRING_ON_HEAP | RUBY_STRING_STATIC)) != RUBY_STRING_ON_HEAP ||
        is_shared(layout, words[0]) || capacity < words[STRING_LENGTH] || capacity > MAX_CAPACITY)
        return 0;
    return capacity + 1;
}

// One that others share keeps their count in place of its capacity.
static uint64_t array_part(const struct ruby_layout *layout, const __u64 *words)
{
    const bool is_root = words[0] & (is_before(layout, 3, 2) ? ROOT_ARRAY_BEFORE_3_2 : ROOT_ARRAY);
    const uint64_t capacity = words[is_root ? ARRAY_LENGTH : ARRAY_CAPACITY];

    if (words[0] & RUBY_ARRAY_EMBEDDED || is_shared(layout, words[0]) ||
        capacity < words[ARRAY_LENGTH] || capacity > MAX_CAPACITY)
        return 0;
    return capacity * WORD;
}

static uint64_t hash_part(const struct ruby *ruby, const struct ruby_object *hash)
{
    const bool is_apart = is_before(ruby->vm->layout, 3, 3);
    const uint64_t address = is_apart ? hash->words[HASH_TABLE] : hash->address + TABLE_IN_HASH;
    struct st_table table;

    if (!(hash->words[0] & HASH_HAS_TABLE))
        return is_apart && address ? SMALL_HASH_SIZE : 0;
    if (!memory_read(&ruby->memory, address, &table, sizeof(table)) ||
        table.entry_power > MAX_TABLE_POWER || table.bin_power != table.entry_power + 1 ||
        table.bin_size_log > MAX_BIN_SIZE_LOG || table.entry_count > table.entries_bound ||
        table.entries_bound > UINT64_C(1) << table.entry_power)
        return 0;
    return (is_apart ? sizeof(table) : 0) + ((uint64_t)TABLE_ENTRY_SIZE << table.entry_power) +
           (table.bins ? UINT64_C(1) << (table.bin_power + table.bin_size_log) : 0);
}

// From 3.2 on a class's objects get slots that are large enough, and only its shape knows the size
// of one that has outgrown its own.
static uint64_t variables_part(const struct ruby_layout *layout, const __u64 *words)
{
    if (!is_before(layout, 3, 2) || words[0] & OBJECT_EMBEDDED)
        return 0;
    return (uint32_t)words[OBJECT_VARIABLE_COUNT] * WORD;
}

uint64_t ruby_object_size(const struct ruby *ruby, const struct ruby_object *object,
                          uint32_t slot_size)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const __u64 *words = object->words;

    switch (walk_type(object)) {
    case RUBY_T_STRING:
        return slot_size + string_part(layout, words);
    case RUBY_T_ARRAY:
        return slot_size + array_part(layout, words);
    case T_HASH:
        return slot_size + hash_part(ruby, object);
    case RUBY_T_OBJECT:
        return slot_size + variables_part(layout, words);
    default:
        return slot_size;
    }
}
