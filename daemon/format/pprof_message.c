#include "format/pprof_message.h"

#include <inttypes.h>

#include "base/error.h"
#include "format/gunzip.h"
#include "format/pprof_reader.h"

// Two bytes of a file can ask for a hundred of memory.
#define MAX_MEMORY ((size_t)4 * PPROF_MAX_SIZE)
#define BLOCK_SIZE ((size_t)64 << 10)
#define ALIGNMENT  sizeof(uint64_t)

#define MAX_SAMPLES    20000000
#define MAX_FIELD_SIZE (16U << 20)
#define MAX_HEAD_SIZE  20 // a tag and a length
#define CHECK_INTERVAL 4096

#define SAMPLE_TAG      0x12
#define LOCATIONS_TAG   0x0a
#define VALUES_TAG      0x12
#define MAX_PACKED_SIZE 4096

// Frees all at once, which is also several times faster than malloc() for each small message.
struct arena {
    GPtrArray *blocks;
    uint8_t *next;
    size_t room;
    size_t size;
    bool is_full;
};

struct pprof_message {
    struct arena whole;
    struct arena sample;
    const Pprof__Profile *profile;
    struct gunzip *samples;
    ProtobufCBinaryData packed; // the present sample
    Pprof__Sample start;
    uint64_t location_ids[MAX_PACKED_SIZE];
    uint64_t values[MAX_PACKED_SIZE];
};

static void *arena_allocate(void *data, size_t size)
{
    struct arena *arena = data;

    size = (MIN(size, MAX_MEMORY) + ALIGNMENT) / ALIGNMENT * ALIGNMENT;
    if (size > arena->room) {
        const size_t block = MAX(size, BLOCK_SIZE);

        arena->is_full = arena->size + block > MAX_MEMORY;
        if (arena->is_full)
            return NULL;
        arena->size += block;
        arena->room = block;
        arena->next = g_malloc(block);
        g_ptr_array_add(arena->blocks, arena->next);
    }
    arena->room -= size;
    arena->next += size;
    return arena->next - size;
}

static void arena_keep(G_GNUC_UNUSED void *data, G_GNUC_UNUSED void *memory)
{
}

// Keeps the first block, which is all that most samples need.
static void arena_rewind(struct arena *arena)
{
    g_ptr_array_set_size(arena->blocks, MIN((gint)arena->blocks->len, 1));
    arena->next = arena->blocks->len ? arena->blocks->pdata[0] : NULL;
    arena->size = arena->room = arena->next ? BLOCK_SIZE : 0;
}

// Strings come last, so a file that was cut between two of them still unpacks.
static bool has_its_strings(const Pprof__Profile *profile)
{
    int64_t last = 0;

    for (size_t i = 0; i < profile->n_sample_type; i++)
        last = MAX(last, MAX(profile->sample_type[i]->type, profile->sample_type[i]->unit));
    for (size_t i = 0; i < profile->n_function; i++)
        last = MAX(last, MAX(profile->function[i]->name, profile->function[i]->filename));
    for (size_t i = 0; i < profile->n_comment; i++)
        last = MAX(last, profile->comment[i]);
    return (uint64_t)last < profile->n_string_table;
}

static bool is_whole(const Pprof__Profile *profile)
{
    return profile && profile->n_sample_type > 0 && has_its_strings(profile) &&
           !*profile->string_table[0];
}

// Returns where it stopped, or NULL.
static inline const uint8_t *scan_varint(const uint8_t *at, const uint8_t *end, uint64_t *number)
{
    uint64_t value = 0;

    for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
        value |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *number = value;
            return at;
        }
    }
    return NULL;
}

// One of a Profile's own.
struct field {
    uint64_t tag;
    const uint8_t *start;
    size_t head_size;
    uint64_t size; // with its head
};

// False, with nothing skipped, at the end and at what is no field.
static bool next_field(struct gunzip *input, struct field *field)
{
    size_t size = 0;
    const uint8_t *start = gunzip_peek(input, MAX_HEAD_SIZE, &size);
    const uint8_t *at = size ? scan_varint(start, start + size, &field->tag) : NULL;
    const uint64_t wire_type = field->tag & 7;
    uint64_t length = 0;

    if (!at || field->tag >> 3 == 0)
        return false;
    if (wire_type == PROTOBUF_C_WIRE_TYPE_VARINT)
        at = scan_varint(at, start + size, &(uint64_t){0});
    else if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        at = scan_varint(at, start + size, &length);
    else
        length = wire_type == PROTOBUF_C_WIRE_TYPE_64BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    if (!at || length > UINT32_MAX)
        return false;
    field->head_size = (size_t)(at - start);
    field->size = field->head_size + length;
    if (field->size > MAX_FIELD_SIZE)
        return false;
    field->start = gunzip_peek(input, field->size, &size);
    if (size < field->size)
        return false;
    gunzip_skip(input, field->size);
    return true;
}

static bool check_limit(uint64_t amount, uint64_t limit, unsigned shift, const char *unit,
                        GError **error)
{
    if (amount > limit)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                    "it is too large: the limit is %" PRIu64 " %s", limit >> shift, unit);
    return amount <= limit;
}

// Copies the fields that are not samples. It succeeds also where it meets what is no field.
static bool read_tables(struct gunzip *input, GByteArray *tables, struct cancel cancel,
                        GError **error)
{
    struct field field = {0};
    uint64_t size = 0;
    uint64_t samples = 0;

    while (next_field(input, &field)) {
        size += field.size;
        if (field.tag != SAMPLE_TAG)
            g_byte_array_append(tables, field.start, (guint)field.size);
        else if (++samples % CHECK_INTERVAL == 0 && !cancel_check(cancel, error))
            return false;
        if (!check_limit(size, PPROF_MAX_EXPANDED_SIZE, 20, "MiB, decompressed", error) ||
            !check_limit(samples, MAX_SAMPLES, 0, "samples", error) ||
            !check_limit(tables->len, PPROF_MAX_SIZE, 20, "MiB of names and locations", error))
            return false;
    }
    return gunzip_check(input, error);
}

// Every writer starts with one of the first fields, and text would not get far.
static const char *diagnose(const struct pprof_message *message)
{
    size_t size = 0;
    const uint8_t *data = gunzip_peek(message->samples, MAX_HEAD_SIZE, &size);

    if (size == 0)
        return "it is empty";
    if (message->whole.is_full)
        return "it is too large: it would take over 1 GiB of memory";
    if (g_utf8_validate((const char *)data, (gssize)MIN(size, 64), NULL) && g_ascii_isprint(*data))
        return "it is not a pprof file, but text";
    return "it is not a pprof file, or is cut short";
}

struct pprof_message *pprof_message_open(GBytes *file, struct cancel cancel, GError **error)
{
    g_autoptr(gunzip_t) input = gunzip_new(file);
    g_autoptr(GByteArray) tables = g_byte_array_new();
    size_t left = 0;

    if (!read_tables(input, tables, cancel, error))
        return NULL;

    g_autoptr(pprof_message_t) message = g_new0(struct pprof_message, 1);
    message->whole.blocks = g_ptr_array_new_with_free_func(g_free);
    message->sample.blocks = g_ptr_array_new_with_free_func(g_free);
    message->samples = gunzip_new(file);
    gunzip_peek(input, 1, &left);
    if (!left)
        message->profile = pprof__profile__unpack(
            &(ProtobufCAllocator){arena_allocate, arena_keep, &message->whole}, tables->len,
            tables->data);
    if (is_whole(message->profile))
        return g_steal_pointer(&message);
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, diagnose(message));
    return NULL;
}

void pprof_message_free(struct pprof_message *message)
{
    if (!message)
        return;
    g_ptr_array_unref(message->whole.blocks);
    g_ptr_array_unref(message->sample.blocks);
    gunzip_free(message->samples);
    g_free(message);
}

const Pprof__Profile *pprof_message_profile(const struct pprof_message *message)
{
    return message->profile;
}

bool pprof_message_next(struct pprof_message *message)
{
    struct field field = {0};

    while (field.tag != SAMPLE_TAG) {
        if (!next_field(message->samples, &field))
            return false;
    }
    message->packed = (ProtobufCBinaryData){field.size - field.head_size,
                                            (uint8_t *)field.start + field.head_size};
    return true;
}

const Pprof__Sample *pprof_message_sample(struct pprof_message *message)
{
    const ProtobufCBinaryData *packed = &message->packed;

    arena_rewind(&message->sample);
    return pprof__sample__unpack(
        &(ProtobufCAllocator){arena_allocate, arena_keep, &message->sample}, packed->len,
        packed->data);
}

static const uint8_t *scan_packed(const uint8_t *at, const uint8_t *end, uint8_t tag,
                                  uint64_t numbers[MAX_PACKED_SIZE], size_t *count)
{
    uint64_t size = 0;
    size_t found = 0;

    at = at && at < end && *at == tag ? scan_varint(at + 1, end, &size) : NULL;
    if (!at || size > MIN((size_t)(end - at), MAX_PACKED_SIZE))
        return NULL;
    for (end = at + size; at && at < end; found++)
        at = scan_varint(at, end, &numbers[found]);
    *count = found;
    return at;
}

const Pprof__Sample *pprof_message_sample_start(struct pprof_message *message,
                                                ProtobufCBinaryData *rest)
{
    const ProtobufCBinaryData *packed = &message->packed;
    Pprof__Sample *sample = &message->start;

    if (!packed->len)
        return NULL;

    const uint8_t *end = packed->data + packed->len;
    const uint8_t *at = scan_packed(packed->data, end, LOCATIONS_TAG, message->location_ids,
                                    &sample->n_location_id);
    at = scan_packed(at, end, VALUES_TAG, message->values, &sample->n_value);
    if (!at)
        return NULL;
    sample->location_id = message->location_ids;
    sample->value = (int64_t *)message->values;
    *rest = (ProtobufCBinaryData){(size_t)(end - at), (uint8_t *)at};
    return sample;
}

const char *pprof_message_text(const struct pprof_message *message, int64_t index)
{
    return (uint64_t)index < message->profile->n_string_table
               ? message->profile->string_table[index]
               : "";
}
