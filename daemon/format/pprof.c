// Protobuf messages that are written end to end read as one, with their repeated fields joined.
// So each sample, location and function is packed as a Profile of its own and compressed at once:
// the whole message, which is many times the size of the result, never exists in memory.
#include "format/encoders.h"
#include "format/gzip.h"
#include "format/pprof_message.h"

#define RUBY_MAPPING_ID   1
#define RUBY_MAPPING_NAME "ruby"

// pprof's graphs shorten what looks like C++ (`A::B::C#baz` to `B::C`) or like a Go package path
// (`app/views/show.erb` to `show.erb`). A leading `::` looks like neither.
#define NAME_THAT_PPROF_CUTS "^(([A-Za-z_]\\w*::)+_*[A-Z]\\w*::[A-Za-z_]|([\\w.-]+/)+[^.]+\\..)"

struct encoder {
    struct gzip *gzip;
    GByteArray *packed;
    GRegex *cut_name; // NULL if names stay exact
    size_t value_count;
    GPtrArray *strings;
    GHashTable *string_indexes;
    GHashTable *function_ids;
    GHashTable *location_ids;
    GHashTable *mapping_ids; // of native files, by path and build id
};

static void write_part(struct encoder *encoder, const Pprof__Profile *part)
{
    g_byte_array_set_size(encoder->packed, (guint)pprof__profile__get_packed_size(part));
    pprof__profile__pack(part, encoder->packed->data);
    gzip_write(encoder->gzip, encoder->packed->data, encoder->packed->len);
}

static int64_t string_index(struct encoder *encoder, const char *text)
{
    void *index = NULL;

    if (!g_hash_table_lookup_extended(encoder->string_indexes, text, NULL, &index)) {
        char *copy = g_strdup(text);
        index = GUINT_TO_POINTER(encoder->strings->len);
        g_ptr_array_add(encoder->strings, copy);
        g_hash_table_insert(encoder->string_indexes, copy, index);
    }
    return GPOINTER_TO_UINT(index);
}

static int64_t name_index(struct encoder *encoder, const char *name)
{
    if (!encoder->cut_name || !g_regex_match(encoder->cut_name, name, 0, NULL))
        return string_index(encoder, name);

    g_autofree char *guarded = g_strconcat(PPROF_NAME_GUARD, name, NULL);
    return string_index(encoder, guarded);
}

// Ids run from 1 in the order of writing, which Parca relies on.
static uint32_t assign_id(GHashTable *ids, const void *key)
{
    const uint32_t id = g_hash_table_size(ids) + 1;

    g_hash_table_insert(ids, (void *)key, GUINT_TO_POINTER(id));
    return id;
}

// Writes the function if it is new.
static uint32_t function_id(struct encoder *encoder, const struct function *function)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->function_ids, function));
    if (known)
        return known;

    Pprof__Function message = PPROF__FUNCTION__INIT;
    message.id = assign_id(encoder->function_ids, function);
    message.name = name_index(encoder, function->name);
    message.filename = string_index(encoder, function->file);
    message.start_line = function->first_line;

    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_function = 1;
    part.function = (Pprof__Function *[]){&message};
    write_part(encoder, &part);
    return (uint32_t)message.id;
}

// Without the flags pprof looks for a binary to symbolize with, and takes the nearest names in it.
static void write_mapping(struct encoder *encoder, uint64_t id, const char *path,
                          const struct native_file *file)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.id = id;
    mapping.filename = string_index(encoder, path);
    mapping.build_id = string_index(encoder, file->build_id);
    mapping.memory_start = file->start;
    mapping.memory_limit = file->limit;
    mapping.file_offset = file->offset;
    mapping.has_functions = true;
    mapping.has_filenames = true;
    mapping.has_line_numbers = true;

    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_mapping = 1;
    part.mapping = (Pprof__Mapping *[]){&mapping};
    write_part(encoder, &part);
}

// Writes the mapping if it is new.
static uint32_t mapping_id(struct encoder *encoder, const struct function *function)
{
    if (!function->native)
        return RUBY_MAPPING_ID;

    g_autofree char *key = g_strconcat(function->native->build_id, " ", function->file, NULL);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->mapping_ids, key));
    if (!id) {
        id = assign_id(encoder->mapping_ids, g_steal_pointer(&key));
        write_mapping(encoder, RUBY_MAPPING_ID + id, function->file, function->native);
    }
    return RUBY_MAPPING_ID + id;
}

// Writes the location if it is new.
static uint32_t location_id(struct encoder *encoder, const struct frame *frame)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->location_ids, frame));
    if (known)
        return known;

    Pprof__Line line = PPROF__LINE__INIT;
    line.function_id = function_id(encoder, frame->function);
    line.line = frame->line;

    Pprof__Location message = PPROF__LOCATION__INIT;
    message.id = assign_id(encoder->location_ids, frame);
    message.mapping_id = mapping_id(encoder, frame->function);
    message.address = frame->address;
    message.n_line = 1;
    message.line = (Pprof__Line *[]){&line};

    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_location = 1;
    part.location = (Pprof__Location *[]){&message};
    write_part(encoder, &part);
    return (uint32_t)message.id;
}

// Returns the location id of each node.
static uint32_t *write_locations(struct encoder *encoder, const struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    const uint32_t size = stack_tree_size(stacks);
    uint32_t *node_locations = g_new0(uint32_t, size);

    for (uint32_t id = 1; id < size; id++)
        node_locations[id] = location_id(encoder, nodes[id].frame);
    return node_locations;
}

static void write_sample(struct encoder *encoder, const struct profile_row *row,
                         const struct stack_node *nodes, const uint32_t *node_locations)
{
    g_autofree uint64_t *locations = g_new(uint64_t, nodes[row->stack].depth);
    g_autofree Pprof__Label *labels = g_new(Pprof__Label, row->labels->count);
    g_autofree Pprof__Label **label_list = g_new(Pprof__Label *, row->labels->count);
    Pprof__Sample sample = PPROF__SAMPLE__INIT;

    sample.location_id = locations;
    for (uint32_t id = row->stack; id != STACK_EMPTY; id = nodes[id].parent)
        locations[sample.n_location_id++] = node_locations[id];

    sample.n_value = encoder->value_count;
    sample.value = (int64_t[]){row->count, row->weight};

    sample.n_label = row->labels->count;
    sample.label = label_list;
    for (size_t i = 0; i < sample.n_label; i++) {
        pprof__label__init(&labels[i]);
        labels[i].key = string_index(encoder, row->labels->items[i].key);
        labels[i].str = string_index(encoder, row->labels->items[i].value);
        label_list[i] = &labels[i];
    }

    g_autofree uint8_t *packed = g_malloc(pprof__sample__get_packed_size(&sample));
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample = 1;
    part.sample = &(ProtobufCBinaryData){pprof__sample__pack(&sample, packed), packed};
    write_part(encoder, &part);
}

static Pprof__ValueType value_type(struct encoder *encoder, const struct value_type *type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;

    message.type = string_index(encoder, type->name);
    message.unit = string_index(encoder, type->unit);
    return message;
}

static void write_header(struct encoder *encoder, const struct profile_header *header)
{
    const struct profile_type *type = header->type;
    Pprof__ValueType count = value_type(encoder, &type->count);
    Pprof__ValueType weight = type->weight.name ? value_type(encoder, &type->weight) : count;

    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_type = encoder->value_count;
    part.sample_type = (Pprof__ValueType *[]){&count, &weight};
    part.time_nanos = header->time_ns;
    part.duration_nanos = MAX(header->duration_ns, 1); // Parca takes 0 for "not a delta"
    part.period_type = profile_type_is_periodic(type) ? &weight : &count;
    part.period = header->period;
    write_part(encoder, &part);
}

static void write_comments_and_strings(struct encoder *encoder, const GPtrArray *comments)
{
    g_autofree int64_t *indexes = g_new(int64_t, comments->len);
    Pprof__Profile part = PPROF__PROFILE__INIT;

    for (guint i = 0; i < comments->len; i++)
        indexes[i] = string_index(encoder, comments->pdata[i]);
    part.n_comment = comments->len;
    part.comment = indexes;
    part.n_string_table = encoder->strings->len;
    part.string_table = (char **)encoder->strings->pdata;
    write_part(encoder, &part);
}

GBytes *pprof_encode(const struct profile *profile, const struct format_options *options)
{
    g_autoptr(GByteArray) packed = g_byte_array_new();
    g_autoptr(GRegex) cut_name = g_regex_new(NAME_THAT_PPROF_CUTS, G_REGEX_RAW, 0, NULL);
    g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) string_indexes = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) function_ids = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) location_ids = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) mapping_ids =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct encoder encoder = {
        .gzip = gzip_new(),
        .packed = packed,
        .cut_name = options->audience == AUDIENCE_PEOPLE ? cut_name : NULL,
        .value_count = profile_header(profile)->type->weight.name ? 2 : 1,
        .strings = strings,
        .string_indexes = string_indexes,
        .function_ids = function_ids,
        .location_ids = location_ids,
        .mapping_ids = mapping_ids,
    };
    const struct stack_tree *stacks = profile_stacks(profile);

    string_index(&encoder, ""); // must be string 0
    write_header(&encoder, profile_header(profile));
    write_mapping(&encoder, RUBY_MAPPING_ID, RUBY_MAPPING_NAME,
                  &(struct native_file){.build_id = ""});

    g_autofree uint32_t *node_locations = write_locations(&encoder, stacks);
    for (size_t i = 0; i < profile_row_count(profile); i++)
        write_sample(&encoder, profile_row(profile, i), stack_tree_nodes(stacks), node_locations);

    write_comments_and_strings(&encoder, profile_comments(profile));
    return gzip_finish(encoder.gzip);
}
