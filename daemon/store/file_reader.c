#include "store/file_reader.h"

#include <string.h>
#include <zlib.h>

#include "base/error.h"
#include "store/label_level.h"
#include "store/label_sets.h"
#include "store/stack_section.h"

// Each is several times what the largest file that we write needs.
#define MAX_SECTION_SIZE (128U << 20)

#define ALLOCATION_OVERHEAD 32
#define NODE_SIZE           8
#define ROW_SIZE            32

struct file_reader {
    struct file_source source;
    History__Header *header;
    size_t body_offset;
};

typedef struct ProtobufCMessage message_t;

static void *allocate_within(void *room, size_t size)
{
    if (size + ALLOCATION_OVERHEAD > *(size_t *)room)
        return NULL;
    *(size_t *)room -= size + ALLOCATION_OVERHEAD;
    return g_malloc(MAX(size, 1));
}

static void release(G_GNUC_UNUSED void *room, void *memory)
{
    g_free(memory);
}

static void message_free(ProtobufCMessage *message)
{
    protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){.free = release});
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(message_t, message_free)

static bool check(bool is_sound, const char *fault, GError **error)
{
    if (!is_sound)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged: %s", fault);
    return is_sound;
}

static GBytes *read_exactly(struct file_source source, size_t offset, size_t size, GError **error)
{
    g_autoptr(GBytes) bytes = source.read(source.data, offset, size, error);

    if (!bytes || g_bytes_get_size(bytes) == size)
        return g_steal_pointer(&bytes);
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, "it is cut short");
    return NULL;
}

static ProtobufCMessage *unpack(struct file_source source, size_t offset,
                                const History__Section *section,
                                const ProtobufCMessageDescriptor *descriptor, GError **error)
{
    if (!check(MAX(section->size, section->expanded_size) <= MAX_SECTION_SIZE,
               "a section is too large", error))
        return NULL;

    g_autoptr(GBytes) deflated = read_exactly(source, offset, section->size, error);
    uLongf size = section->expanded_size;
    g_autofree uint8_t *packed = g_malloc(size + 1);
    size_t room = SECTION_MAX_UNPACKED;

    if (!deflated ||
        !check(uncompress(packed, &size, g_bytes_get_data(deflated, NULL), section->size) == Z_OK,
               "a section does not expand", error))
        return NULL;

    ProtobufCMessage *message = protobuf_c_message_unpack(
        descriptor, &(ProtobufCAllocator){allocate_within, release, &room}, size, packed);
    check(message != NULL, "a section is malformed", error);
    return message;
}

bool file_reader_recognises(GBytes *file_start)
{
    return g_bytes_get_size(file_start) >= strlen(FILE_MAGIC) &&
           memcmp(g_bytes_get_data(file_start, NULL), FILE_MAGIC, strlen(FILE_MAGIC)) == 0;
}

static bool is_header_sound(const struct file_reader *reader)
{
    const History__Header *header = reader->header;

    for (size_t i = 0; i < header->n_section; i++) {
        if (header->section[i]->label_level > LABELS_NONE ||
            header->section[i]->item_count > SECTION_MAX_ITEMS)
            return false;
    }
    return header->n_service_name == header->n_service_weight &&
           file_reader_section(reader, SECTION_STACKS) &&
           file_reader_section(reader, SECTION_SUMMARY);
}

struct file_reader *file_reader_open(struct file_source source, GError **error)
{
    struct file_prefix prefix;
    g_autoptr(GBytes) start = read_exactly(source, 0, sizeof(prefix), error);

    if (!start ||
        !check(file_reader_recognises(start), "it does not begin with " FILE_MAGIC, error))
        return NULL;
    memcpy(&prefix, g_bytes_get_data(start, NULL), sizeof(prefix));

    const History__Section place = {.size = GUINT32_FROM_LE(prefix.header_size),
                                    .expanded_size = GUINT32_FROM_LE(prefix.header_expanded_size)};
    g_autoptr(file_reader_t) reader = g_new(struct file_reader, 1);
    *reader = (struct file_reader){
        .source = source,
        .header = (History__Header *)unpack(source, sizeof(prefix), &place,
                                            &history__header__descriptor, error),
        .body_offset = sizeof(prefix) + place.size,
    };
    if (!reader->header || !check(is_header_sound(reader), "its header is malformed", error))
        return NULL;
    return g_steal_pointer(&reader);
}

void file_reader_free(struct file_reader *reader)
{
    if (reader)
        message_free((ProtobufCMessage *)reader->header);
    g_free(reader);
}

const History__Header *file_reader_header(const struct file_reader *reader)
{
    return reader->header;
}

const History__Section *file_reader_section(const struct file_reader *reader, const char *name)
{
    for (size_t i = 0; i < reader->header->n_section; i++) {
        if (g_str_equal(reader->header->section[i]->name, name))
            return reader->header->section[i];
    }
    return NULL;
}

// Names are there twice: as they were unpacked, and interned.
int64_t file_reader_memory(const struct file_reader *reader, const History__Section *rows)
{
    const History__Section *stacks = file_reader_section(reader, SECTION_STACKS);

    return NODE_SIZE * (int64_t)stacks->item_count + 2 * (int64_t)stacks->expanded_size +
           ROW_SIZE * (int64_t)rows->item_count + 2 * (int64_t)rows->expanded_size;
}

static ProtobufCMessage *unpack_section(const struct file_reader *reader,
                                        const History__Section *section,
                                        const ProtobufCMessageDescriptor *descriptor,
                                        GError **error)
{
    size_t offset = reader->body_offset;

    for (size_t i = 0; reader->header->section[i] != section; i++)
        offset += reader->header->section[i]->size;
    return unpack(reader->source, offset, section, descriptor, error);
}

static History__LabelSets sets_of(const History__Rows *rows)
{
    return (History__LabelSets){.text = rows->text,
                                .n_text = rows->n_text,
                                .set_size = rows->set_size,
                                .n_set_size = rows->n_set_size,
                                .label_key = rows->label_key,
                                .n_label_key = rows->n_label_key,
                                .label_value = rows->label_value,
                                .n_label_value = rows->n_label_value};
}

static bool are_rows_sound(const History__Rows *rows, size_t node_count)
{
    const History__LabelSets sets = sets_of(rows);
    const size_t count = rows->n_row_node;
    uint64_t node = 0;
    uint64_t set = 0;

    if (rows->n_row_set != count || rows->n_row_count != count || rows->n_row_weight != count ||
        rows->n_row_estimate != count || !label_sets_are_sound(&sets))
        return false;
    for (size_t i = 0; i < count; i++) {
        node += rows->row_node[i];
        set = rows->row_set[i] + (rows->row_node[i] ? 0 : set);
        if (node == 0 || node > node_count || set >= rows->n_set_size)
            return false;
    }
    return true;
}

static uint32_t *make_groups(const History__Rows *rows, const struct row_sink *sink)
{
    uint32_t *groups = g_new(uint32_t, rows->n_set_size + 1);
    const History__LabelSets sets = sets_of(rows);
    struct label_sets_cursor cursor = {.sets = &sets};

    for (size_t i = 0; i < sets.n_set_size; i++) {
        const struct labels labels = label_sets_next(&cursor);

        groups[i] = row_sink_group(sink, &labels);
    }
    return groups;
}

static bool hand_on(const History__Stacks *stacks, const History__Rows *rows,
                    const struct row_sink *sink, GError **error)
{
    g_autoptr(GPtrArray) frames = stack_section_frames(stacks);
    g_autofree uint32_t *groups = make_groups(rows, sink);
    g_autofree struct stack_path *path = g_new0(struct stack_path, 1);
    size_t node = 0;
    uint32_t set = 0;

    for (size_t i = 0; i < rows->n_row_node; i++) {
        const uint64_t estimate = rows->row_estimate[i];
        const struct profile_row row = {
            .count = rows->row_count[i],
            .weight = (int64_t)((uint64_t)rows->row_weight[i] +
                                (uint64_t)rows->row_count[i] * (uint64_t)rows->unit),
            .is_estimate = estimate != 0,
            .observations = estimate ? (int64_t)MIN(estimate - 1, UINT32_MAX) : 0,
        };

        for (const size_t end = node + rows->row_node[i]; node < end; node++)
            stack_path_enter(path, path->depth - stacks->node_rise[node] + 1,
                             frames->pdata[stacks->node_frame[node]]);
        set = rows->row_set[i] + (rows->row_node[i] ? 0 : set);
        if (!row_sink_take(sink, path, groups[set], &row, error))
            return false;
    }
    return true;
}

bool file_reader_read(const struct file_reader *reader, const History__Section *section,
                      const struct row_sink *sink, GError **error)
{
    g_autoptr(message_t) first = unpack_section(reader, file_reader_section(reader, SECTION_STACKS),
                                                &history__stacks__descriptor, error);
    g_autoptr(message_t) second =
        first ? unpack_section(reader, section, &history__rows__descriptor, error) : NULL;
    const History__Stacks *stacks = (const History__Stacks *)first;
    const History__Rows *rows = (const History__Rows *)second;

    return rows &&
           check(stack_section_is_sound(stacks) && stack_section_names_fit(stacks),
                 "its stacks are malformed", error) &&
           check(are_rows_sound(rows, stacks->n_node_frame), "its rows are malformed", error) &&
           hand_on(stacks, rows, sink, error);
}

void *file_reader_record(const struct file_reader *reader, const struct record_type *type,
                         const void *list, GError **error)
{
    const History__Section *section = file_reader_section(reader, type->section);
    g_autoptr(message_t) message =
        section ? unpack_section(reader, section, type->message, error) : NULL;
    if (!message)
        return NULL;

    void *record =
        list && type->decode_listed ? type->decode_listed(message, list) : type->decode(message);
    if (!record)
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it is damaged: its %s are malformed",
                    type->section);
    return record;
}
