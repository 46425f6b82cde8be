#include "ruby/heap/size.h"

#include "ruby/heap/variables.h"

#define DEFINITION_BYTES  48
#define LINE_BYTES        16
#define CONSTANT_BYTES    24
#define ID_TABLE_BYTES    24
#define REGEXP_BYTES      456
#define REGEXP_ALLOCATED  12 // the offset of the size of its program
#define LARGEST_OBJECT    (UINT64_C(1) << 36)
#define LARGEST_STRUCTURE 16384 // words
#define IO_BYTES          208

static uint64_t string_bytes(const struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint64_t flags = slot->words[0];

    return flags & RUBY_STRING_ON_HEAP && !(flags & RUBY_STRING_STATIC) &&
                   !ruby_shared_root(reader, slot)
               ? slot->words[STRING_CAPACITY] + 1
               : 0;
}

// One that others share has their count in place of its capacity, and is full.
static uint64_t array_bytes(const struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint64_t capacity = MAX(slot->words[ARRAY_CAPACITY], slot->words[ARRAY_LENGTH]);

    return slot->words[0] & RUBY_ARRAY_EMBEDDED || ruby_shared_root(reader, slot) ||
                   capacity > reader->mapped_bytes
               ? 0
               : capacity * WORD_BYTES;
}

static uint64_t hash_bytes(struct heap_reader *reader, const struct heap_slot *slot)
{
    const bool is_apart = !reader->layout->embeds_tables;
    struct ruby_table table;

    if (ruby_hash_table(reader, slot, &table))
        return table.bytes + (is_apart ? HASH_TABLE_WORDS * WORD_BYTES : 0);
    return is_apart && slot->words[OBJECT_FIRST] ? RUBY_HASH_SMALL_PAIRS * 2 * WORD_BYTES : 0;
}

static uint64_t variable_bytes(struct heap_reader *reader, const struct heap_slot *slot)
{
    struct variable_store store;

    return ruby_variable_store(reader, slot, &store) ? store.bytes : 0;
}

static uint64_t class_bytes(struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint8_t constants = reader->layout->class_constants;
    // An included module's tables of methods and constants are the module's own.
    const bool is_own = heap_slot_type(slot) != RUBY_T_ICLASS;
    const uint8_t offsets[] = {constants + WORD_BYTES, constants + 2 * WORD_BYTES,
                               reader->ruby->vm->layout->class_methods, constants};
    uint64_t bytes = reader->layout->extension_words * WORD_BYTES;

    for (size_t i = 0; i < G_N_ELEMENTS(offsets) - (is_own ? 0 : 2); i++) {
        const uint64_t address = ruby_class_field(reader, slot, offsets[i]);
        struct ruby_table table;

        if (address && id_table_read(reader, address, &table))
            bytes += ID_TABLE_BYTES + table.bytes +
                     (offsets[i] == constants ? table.count / 2 * CONSTANT_BYTES : 0);
    }
    return bytes;
}

static uint64_t imemo_bytes(struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint32_t kind = heap_slot_imemo(slot);
    struct iseq_parts parts;

    if (kind == IMEMO_ENVIRONMENT)
        return (uint64_t)(uint32_t)slot->words[ENVIRONMENT_SIZE] * WORD_BYTES;
    if (kind == IMEMO_ENTRY)
        return DEFINITION_BYTES;
    if (kind == reader->layout->fields)
        return variable_bytes(reader, slot);
    if (kind != IMEMO_ISEQ || !ruby_iseq_parts(reader, slot->words[ISEQ_BODY], &parts))
        return 0;
    return reader->layout->body.size + (uint64_t)parts.line_count * LINE_BYTES +
           (parts.code.count + parts.locals.count + parts.caches.count + parts.calls.count) *
               WORD_BYTES;
}

static uint64_t data_bytes(struct heap_reader *reader, struct data_types *types,
                           const struct heap_slot *slot)
{
    const struct data_object object = ruby_data_object(reader, slot);
    const struct data_type *type = data_types_find(types, &object);
    const bool is_block =
        object.type && !object.embedded_words && heap_anonymous_words(reader, object.address);
    const uint64_t words =
        type->words || !is_block ? type->words : heap_block_words(reader, object.address, 0);
    const uint64_t own = is_block && words <= LARGEST_STRUCTURE ? words * WORD_BYTES : 0;
    struct ruby_table table;

    return own + (type->kind == DATA_SET && set_table_read(reader, object.address, &table)
                      ? table.bytes
                      : 0);
}

static uint64_t regexp_bytes(struct heap_reader *reader, const struct heap_slot *slot)
{
    uint32_t program;

    return slot->words[OBJECT_FIRST] &&
                   heap_read(reader, slot->words[OBJECT_FIRST] + REGEXP_ALLOCATED, &program,
                             sizeof(program))
               ? REGEXP_BYTES + (uint64_t)program
               : 0;
}

static uint64_t bytes_apart(struct heap_reader *reader, struct data_types *types,
                            const struct heap_slot *slot)
{
    const uint64_t flags = slot->words[0];
    const uint64_t length = MIN(slot->words[OBJECT_FIRST], reader->mapped_bytes);

    switch (heap_slot_type(slot)) {
    case RUBY_T_STRING:
        return string_bytes(reader, slot);
    case RUBY_T_ARRAY:
        return array_bytes(reader, slot);
    case RUBY_T_HASH:
        return hash_bytes(reader, slot);
    case RUBY_T_OBJECT:
        return variable_bytes(reader, slot);
    case RUBY_T_CLASS:
    case RUBY_T_MODULE:
    case RUBY_T_ICLASS:
        return class_bytes(reader, slot);
    case RUBY_T_IMEMO:
        return imemo_bytes(reader, slot);
    case RUBY_T_DATA:
        return data_bytes(reader, types, slot);
    case RUBY_T_REGEXP:
        return regexp_bytes(reader, slot);
    case RUBY_T_STRUCT:
        return flags >> RUBY_STRUCT_SHIFT & reader->layout->struct_mask ? 0 : length * WORD_BYTES;
    case RUBY_T_BIGNUM:
        return flags & RUBY_BIGNUM_EMBEDDED ? 0 : length * WORD_BYTES;
    case RUBY_T_FILE:
        return slot->words[OBJECT_FIRST] ? IO_BYTES : 0;
    default:
        return 0;
    }
}

// An object that was copied in the middle of a change may claim any size.
uint64_t ruby_slot_bytes(struct heap_reader *reader, struct data_types *types,
                         const struct heap_slot *slot)
{
    const uint64_t apart = bytes_apart(reader, types, slot);

    return slot->size + (apart <= reader->mapped_bytes ? apart : 0);
}

uint64_t ruby_object_size(const struct ruby *ruby, const struct ruby_object *object,
                          uint32_t slot_size)
{
    struct heap_reader reader = {.ruby = ruby,
                                 .layout = heap_layout_find(&ruby->vm->version),
                                 .mapped_bytes = LARGEST_OBJECT,
                                 .allowance = INT64_MAX};
    const struct heap_slot head = {object->address, (const uint64_t *)object->words,
                                   sizeof(object->words)};
    const uint32_t type = heap_slot_type(&head);

    if (type != RUBY_T_STRING && type != RUBY_T_ARRAY && type != RUBY_T_HASH &&
        (type != RUBY_T_OBJECT || reader.layout->variables != VARIABLES_BY_CLASS))
        return slot_size;
    return slot_size + ruby_slot_bytes(&reader, NULL, &head) - head.size;
}

bool ruby_slot_is_code(const struct heap_reader *reader, const struct heap_slot *slot)
{
    const uint32_t type = heap_slot_type(slot);

    if (type == RUBY_T_IMEMO)
        return heap_slot_imemo(slot) != IMEMO_ENVIRONMENT &&
               heap_slot_imemo(slot) != reader->layout->fields;
    return type == RUBY_T_CLASS || type == RUBY_T_MODULE || type == RUBY_T_ICLASS;
}
