#include "store/file_writer.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "format/numbering.h"
#include "store/digest.h"
#include "store/label_sets.h"
#include "store/record_type.h"
#include "store/stack_section.h"

#define MAX_SECTIONS (3 + RECORD_KIND_COUNT)
// Higher levels take three times as long over columns of small numbers, for a tenth less.
#define COMPRESSION 3
#define PIECE_ROWS  32768

struct writer {
    const struct file_contents *contents;
    const uint32_t *places; // of the stacks
    GPtrArray *columns;     // of the piece at hand, to free
    GByteArray *packed;     // the earlier pieces of its section
    GByteArray *body;
    History__Section sections[MAX_SECTIONS];
    History__Section *listed[MAX_SECTIONS];
    size_t section_count;
};

static void append_packed(GByteArray *output, const ProtobufCMessage *message)
{
    const guint start = output->len;

    g_byte_array_set_size(output, start + (guint)protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, output->data + start);
}

static void append_deflated(GByteArray *output, const GByteArray *packed)
{
    const guint start = output->len;
    uLongf room = compressBound(packed->len);

    g_byte_array_set_size(output, start + (guint)room);
    if (compress2(output->data + start, &room, packed->data, packed->len, COMPRESSION) != Z_OK)
        g_error("out of memory for zlib");
    g_byte_array_set_size(output, start + (guint)room);
}

// Messages that follow one another read as one, with their columns joined.
static void add_piece(struct writer *writer, const ProtobufCMessage *message)
{
    append_packed(writer->packed, message);
    g_ptr_array_set_size(writer->columns, 0);
}

static History__Section *add_section(struct writer *writer, const char *name,
                                     const ProtobufCMessage *last_piece, uint32_t item_count)
{
    History__Section *section = &writer->sections[writer->section_count];
    const guint start = writer->body->len;

    add_piece(writer, last_piece);
    append_deflated(writer->body, writer->packed);
    history__section__init(section);
    section->name = (char *)name;
    section->item_count = item_count;
    section->expanded_size = writer->packed->len;
    section->size = writer->body->len - start;
    writer->listed[writer->section_count++] = section;
    g_byte_array_set_size(writer->packed, 0);
    return section;
}

static void add_stacks(struct writer *writer)
{
    const History__Stacks stacks =
        stack_section_encode(writer->contents->stacks, writer->places, writer->columns);

    add_section(writer, SECTION_STACKS, &stacks.base, (uint32_t)stacks.n_node_frame);
}

static void fill_sets(struct writer *writer, const GPtrArray *sets, History__Rows *message)
{
    const History__LabelSets encoded = label_sets_encode(sets, writer->columns);

    message->text = encoded.text;
    message->n_text = encoded.n_text;
    message->set_size = encoded.set_size;
    message->n_set_size = encoded.n_set_size;
    message->label_key = encoded.label_key;
    message->n_label_key = encoded.n_label_key;
    message->label_value = encoded.label_value;
    message->n_label_value = encoded.n_label_value;
}

struct row_key {
    uint32_t node;
    uint32_t set;
    uint32_t row;
};

static int compare_keys(const void *left, const void *right)
{
    const struct row_key *a = left;
    const struct row_key *b = right;

    return a->node != b->node ? (a->node > b->node) - (a->node < b->node)
                              : (a->set > b->set) - (a->set < b->set);
}

// Of the rows from `first` to `end`, in the order of `keys`.
static void add_row_piece(struct writer *writer, const struct row_table *rows,
                          const struct row_key *keys, uint32_t first, uint32_t end)
{
    const uint64_t unit = (uint64_t)profile_header(writer->contents->facts)->period;
    History__Rows message = HISTORY__ROWS__INIT;

    NEW_COLUMN(writer->columns, message, row_node, end - first);
    NEW_COLUMN(writer->columns, message, row_set, end - first);
    NEW_COLUMN(writer->columns, message, row_count, end - first);
    NEW_COLUMN(writer->columns, message, row_weight, end - first);
    NEW_COLUMN(writer->columns, message, row_estimate, end - first);
    for (uint32_t i = 0; i < end - first; i++) {
        const struct row_key *key = &keys[first + i];
        const struct profile_row *row = &rows->entries[key->row].row;
        const struct row_key before = key == keys ? (struct row_key){0} : key[-1];

        message.row_node[i] = key->node - before.node;
        message.row_set[i] = key->set - (message.row_node[i] ? 0 : before.set);
        message.row_count[i] = row->count;
        message.row_weight[i] = (int64_t)((uint64_t)row->weight - (uint64_t)row->count * unit);
        message.row_estimate[i] = row->is_estimate ? (uint64_t)row->observations + 1 : 0;
    }
    add_piece(writer, &message.base);
}

// A row takes five times as much in columns as it does packed, so few are in columns at a time.
static void add_row_pieces(struct writer *writer, const struct row_table *rows,
                           struct numbering *sets)
{
    g_autofree struct row_key *keys = g_new(struct row_key, rows->size + 1);

    for (uint32_t i = 0; i < rows->size; i++) {
        const struct profile_row *row = &rows->entries[i].row;

        keys[i] =
            (struct row_key){writer->places[row->stack], numbering_place(sets, row->labels), i};
    }
    qsort(keys, rows->size, sizeof(*keys), compare_keys);
    for (uint32_t first = 0; first < rows->size; first += PIECE_ROWS)
        add_row_piece(writer, rows, keys, first, MIN(first + PIECE_ROWS, rows->size));
}

static void add_rows(struct writer *writer, const char *name, const struct file_rows *table)
{
    g_auto(numbering_t) sets = numbering_of_pointers();
    History__Rows message = HISTORY__ROWS__INIT;

    message.unit = profile_header(writer->contents->facts)->period;
    add_row_pieces(writer, table->rows, &sets);
    fill_sets(writer, sets.items, &message);

    History__Section *section = add_section(writer, name, &message.base, table->rows->size);
    section->label_level = table->level;
    section->is_thinned = table->is_thinned;
}

static GByteArray *make_start(struct writer *writer)
{
    const struct profile_header *facts = profile_header(writer->contents->facts);
    const GPtrArray *comments = profile_comments(writer->contents->facts);
    g_autoptr(GArray) digest = digest_make(writer->contents->summary.rows);
    History__Header header = HISTORY__HEADER__INIT;
    struct file_prefix prefix;
    GByteArray *start = g_byte_array_set_size(g_byte_array_new(), sizeof(prefix));

    header.type = (char *)facts->type->name;
    header.time_nanos = facts->time_ns;
    header.duration_nanos = facts->duration_ns;
    header.period = facts->period;
    header.comment = (char **)comments->pdata;
    header.n_comment = comments->len;
    header.section = writer->listed;
    header.n_section = writer->section_count;
    NEW_COLUMN(writer->columns, header, service_name, digest->len);
    NEW_COLUMN(writer->columns, header, service_weight, digest->len);
    for (guint i = 0; i < digest->len; i++) {
        header.service_name[i] = g_array_index(digest, struct service_total, i).service;
        header.service_weight[i] = g_array_index(digest, struct service_total, i).weight;
    }

    add_piece(writer, &header.base);
    append_deflated(start, writer->packed);
    memcpy(prefix.magic, FILE_MAGIC, sizeof(prefix.magic));
    prefix.header_size = GUINT32_TO_LE(start->len - sizeof(prefix));
    prefix.header_expanded_size = GUINT32_TO_LE(writer->packed->len);
    memcpy(start->data, &prefix, sizeof(prefix));
    return start;
}

GBytes *file_writer_encode(const struct file_contents *contents)
{
    g_autofree uint32_t *places = stack_tree_places(contents->stacks);
    g_autoptr(GPtrArray) columns = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GByteArray) body = g_byte_array_new();
    g_autoptr(GByteArray) packed = g_byte_array_sized_new(1); // a message may be empty
    struct writer writer = {
        .contents = contents, .places = places, .columns = columns, .packed = packed, .body = body};

    add_stacks(&writer);
    add_rows(&writer, SECTION_SUMMARY, &contents->summary);
    if (contents->detail.rows)
        add_rows(&writer, SECTION_DETAIL, &contents->detail);
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        const struct record_type *type = record_types[kind];

        if (contents->records[kind])
            add_section(&writer, type->section, type->encode(contents->records[kind], columns), 0);
    }
    return g_byte_array_free_to_bytes(
        g_byte_array_append(make_start(&writer), body->data, body->len));
}
