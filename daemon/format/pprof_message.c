#include "format/pprof_message.h"

#include "base/error.h"
#include "format/gzip.h"
#include "format/pprof_reader.h"

// Two bytes of a file can ask for a hundred of memory.
#define MAX_MEMORY ((size_t)4 * PPROF_MAX_SIZE)
#define BLOCK_SIZE ((size_t)64 << 10)
#define ALIGNMENT  sizeof(uint64_t)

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

// Every writer starts with one of the first fields, and text would not get far.
static const char *diagnose(const struct pprof_message *message, const uint8_t *data, size_t size)
{
    if (size == 0)
        return "it is empty";
    if (message->whole.is_full)
        return "it is too large: it would take over 1 GiB of memory";
    if (g_utf8_validate((const char *)data, (gssize)MIN(size, 64), NULL) && g_ascii_isprint(*data))
        return "it is not a pprof file, but text; only pprof can be converted";
    return "it is not a pprof file, or is cut short";
}

struct pprof_message *pprof_message_open(GBytes *file, GError **error)
{
    g_autoptr(GBytes) plain =
        gzip_is_one(file) ? gzip_expand(file, PPROF_MAX_SIZE, error) : g_bytes_ref(file);
    gsize size = 0;

    if (!plain)
        return NULL;
    const uint8_t *data = g_bytes_get_data(plain, &size);
    g_autoptr(pprof_message_t) message = g_new0(struct pprof_message, 1);
    message->whole.blocks = g_ptr_array_new_with_free_func(g_free);
    message->sample.blocks = g_ptr_array_new_with_free_func(g_free);
    message->profile = pprof__profile__unpack(
        &(ProtobufCAllocator){arena_allocate, arena_keep, &message->whole}, size, data);
    if (is_whole(message->profile))
        return g_steal_pointer(&message);
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, diagnose(message, data, size));
    return NULL;
}

void pprof_message_free(struct pprof_message *message)
{
    if (!message)
        return;
    g_ptr_array_unref(message->whole.blocks);
    g_ptr_array_unref(message->sample.blocks);
    g_free(message);
}

const Pprof__Profile *pprof_message_profile(const struct pprof_message *message)
{
    return message->profile;
}

const Pprof__Sample *pprof_message_sample(struct pprof_message *message, size_t index)
{
    const ProtobufCBinaryData *packed = &message->profile->sample[index];

    arena_rewind(&message->sample);
    return pprof__sample__unpack(
        &(ProtobufCAllocator){arena_allocate, arena_keep, &message->sample}, packed->len,
        packed->data);
}

// These return where they stopped, or NULL.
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

const Pprof__Sample *pprof_message_sample_start(struct pprof_message *message, size_t index,
                                                ProtobufCBinaryData *rest)
{
    const ProtobufCBinaryData *packed = &message->profile->sample[index];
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
