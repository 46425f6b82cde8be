#include "ruby/ids.h"

#include "ruby/object.h"

// A VM that has booted has interned at least this many.
#define MIN_ID_COUNT 500
#define MAX_ID_COUNT (1U << 28)
// Word indexes for IDS_IN_DATA. A chunk has its size and capacity, then each symbol and its name.
#define DIRECTORY_CHUNKS 1
#define CHUNK_FIRST_NAME 3

uint64_t ruby_id_serial(uint64_t id)
{
    return id <= RUBY_MAX_OPERATOR_ID ? id : id >> RUBY_ID_SCOPE_BITS;
}

// What a typed object points at, if that starts with a count above `index`; else 0.
static uint64_t data_holding(const struct ruby *ruby, uint64_t value, uint64_t index)
{
    struct ruby_object object;

    return ruby_read_typed(ruby, value, RUBY_T_DATA, &object) &&
                   index < memory_word(&ruby->memory, object.words[DATA_POINTER])
               ? object.words[DATA_POINTER]
               : 0;
}

static uint64_t look_up_in_data(const struct ruby *ruby, uint64_t chunks, uint64_t serial)
{
    const struct memory *memory = &ruby->memory;
    const uint64_t index = serial / RUBY_IDS_PER_CHUNK;
    const uint64_t directory = data_holding(ruby, chunks, index);

    if (!directory)
        return 0;
    const uint64_t list = memory_word(memory, directory + DIRECTORY_CHUNKS * sizeof(uint64_t));
    const uint64_t place = serial % RUBY_IDS_PER_CHUNK;
    const uint64_t chunk =
        data_holding(ruby, memory_word(memory, list + index * sizeof(uint64_t)), place);
    const uint64_t word = CHUNK_FIRST_NAME + place * RUBY_SLOTS_PER_ID;

    return chunk ? memory_word(memory, chunk + word * sizeof(uint64_t)) : 0;
}

static uint64_t look_up(const struct ruby *ruby, uint64_t chunks, uint64_t id)
{
    const uint64_t serial = ruby_id_serial(id);

    if (ruby->vm->layout->id_storage == IDS_IN_DATA)
        return look_up_in_data(ruby, chunks, serial);

    const uint64_t chunk = ruby_array_at(ruby, chunks, serial / RUBY_IDS_PER_CHUNK);

    return ruby_array_at(ruby, chunk, serial % RUBY_IDS_PER_CHUNK * RUBY_SLOTS_PER_ID);
}

// rb_symbols_t holds the count of IDs, a table, and the chunks.
bool ruby_ids_search(const struct ruby *ruby, const uint64_t *variables, size_t count)
{
    for (size_t i = 2; i < count; i++) {
        const uint64_t id_count = variables[i - 2];

        if (id_count >= MIN_ID_COUNT && id_count <= MAX_ID_COUNT &&
            walk_is_pointer(variables[i - 1]) &&
            ruby_string_equals(ruby, look_up(ruby, variables[i], '+'), "+")) {
            ruby->vm->symbol_names = ruby->vm->data.start + i * sizeof(uint64_t);
            return true;
        }
    }
    return false;
}

uint64_t ruby_id_string(const struct ruby *ruby, uint64_t id)
{
    return look_up(ruby, memory_word(&ruby->memory, ruby->vm->symbol_names), id);
}

char *ruby_id_name(const struct ruby *ruby, uint64_t id)
{
    return ruby_string(ruby, ruby_id_string(ruby, id));
}

char *ruby_static_symbol_name(const struct ruby *ruby, uint64_t value)
{
    return (uint8_t)value == RUBY_SYMBOL_TAG ? ruby_id_name(ruby, value >> RUBY_SYMBOL_TAG_BITS)
                                             : NULL;
}
