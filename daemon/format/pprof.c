// Protobuf messages that are written end to end read as one, with their repeated fields joined.
// So samples, locations and functions are packed in batches, each a Profile of its own, and
// compressed at once: the whole message, many times the size of the result, never exists in memory.
#include "format/encoders.h"
#include "format/gzip.h"
#include "format/pprof_columns.h"
#include "profile/basis.h"
#include "profile/stack_walk.h"

#define RUBY_MAPPING_ID   1
#define RUBY_MAPPING_NAME "ruby"

// pprof's graphs shorten what looks like C++ (`A::B::C#baz` to `B::C`) or like a Go package path
// (`app/views/show.erb` to `show.erb`). A leading `::` looks like neither.
#define NAME_THAT_PPROF_CUTS "^(([A-Za-z_]\\w*::)+_*[A-Z]\\w*::[A-Za-z_]|([\\w.-]+/)+[^.]+\\..)"

#define LOOK_AHEAD      4    // nodes
#define LOCATIONS_TAG   0x0a // of a Sample, packed
#define MAX_VARINT_SIZE 5    // of 32 bits
#define BATCH_SIZE      64
// More than a location or a function can take, or a sample beside its own bytes.
#define MAX_ITEM_SIZE 64

struct batch {
    Pprof__Profile part;
    Pprof__Location *location_list[BATCH_SIZE];
    Pprof__Location locations[BATCH_SIZE];
    Pprof__Line *line_list[BATCH_SIZE];
    Pprof__Line lines[BATCH_SIZE];
    Pprof__Function *function_list[BATCH_SIZE];
    Pprof__Function functions[BATCH_SIZE];
    ProtobufCBinaryData samples[BATCH_SIZE];
    GByteArray *sample_bytes;
};

// The location ids of the stack that the walk is at, packed. The leaf comes first, so they grow
// towards the start of `bytes`, and a caller's are packed once for all the rows below it.
struct packed_stack {
    uint8_t *bytes;
    uint8_t *start;
    uint8_t *end;
};

struct encoder {
    struct sink *sink;
    struct gzip *gzip;
    GByteArray *packed;
    GRegex *cut_name; // NULL if names stay exact
    size_t value_count;
    GPtrArray *strings; // borrowed from the profile, or from `made_strings`
    GStringChunk *made_strings;
    GHashTable *string_indexes;
    int64_t last_file; // index
    GHashTable *function_ids;
    GHashTable *location_ids;
    GHashTable *mapping_ids;   // of native files, by path and build id
    GHashTable *packed_labels; // each set as a Sample with nothing else
    struct batch batch;
};

static const struct native_file no_file = {.build_id = ""};

static void write_within(struct encoder *encoder, const Pprof__Profile *part, size_t most_bytes)
{
    uint8_t *packed = g_byte_array_set_size(encoder->packed, (guint)most_bytes)->data;

    gzip_write(encoder->gzip, packed, pprof__profile__pack(part, packed));
    gzip_take_output(encoder->gzip, encoder->sink->text);
    sink_drain(encoder->sink);
}

static void write_part(struct encoder *encoder, const Pprof__Profile *part)
{
    write_within(encoder, part, pprof__profile__get_packed_size(part));
}

static void start_batch(struct batch *batch)
{
    pprof__profile__init(&batch->part);
    batch->part.location = batch->location_list;
    batch->part.function = batch->function_list;
    batch->part.sample = batch->samples;
    g_byte_array_set_size(batch->sample_bytes, 0);
}

// Measuring it first would cost as much as packing it.
static void write_batch(struct encoder *encoder)
{
    struct batch *batch = &encoder->batch;
    const size_t items = batch->part.n_location + batch->part.n_function + batch->part.n_sample;
    uint8_t *bytes = batch->sample_bytes->data;

    for (size_t i = 0; i < batch->part.n_sample; bytes += batch->samples[i++].len)
        batch->samples[i].data = bytes;
    write_within(encoder, &batch->part, items * MAX_ITEM_SIZE + batch->sample_bytes->len);
    start_batch(batch);
}

// `text` must outlive the encoder.
static int64_t string_index(struct encoder *encoder, const char *text)
{
    void *index = NULL;

    if (!g_hash_table_lookup_extended(encoder->string_indexes, text, NULL, &index)) {
        index = GUINT_TO_POINTER(encoder->strings->len);
        g_ptr_array_add(encoder->strings, (void *)text);
        g_hash_table_insert(encoder->string_indexes, (void *)text, index);
    }
    return GPOINTER_TO_UINT(index);
}

static int64_t name_index(struct encoder *encoder, const char *name)
{
    if (!encoder->cut_name || !g_regex_match(encoder->cut_name, name, 0, NULL))
        return string_index(encoder, name);

    g_autofree char *guarded = g_strconcat(PPROF_NAME_GUARD, name, NULL);
    return string_index(encoder, g_string_chunk_insert(encoder->made_strings, guarded));
}

// Paths are long to hash, and a caller is often in the same file.
static int64_t file_index(struct encoder *encoder, const char *file)
{
    if (!g_str_equal(encoder->strings->pdata[encoder->last_file], file))
        encoder->last_file = string_index(encoder, file);
    return encoder->last_file;
}

// Ids run from 1 in the order of writing, which Parca relies on.
static uint32_t assign_id(GHashTable *ids, const void *key)
{
    const uint32_t id = g_hash_table_size(ids) + 1;

    g_hash_table_insert(ids, (void *)key, GUINT_TO_POINTER(id));
    return id;
}

// Adds the function to the batch if it is new.
static uint32_t function_id(struct encoder *encoder, const struct function *function)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->function_ids, function));
    if (known)
        return known;

    struct batch *batch = &encoder->batch;
    Pprof__Function *message = &batch->functions[batch->part.n_function];

    batch->function_list[batch->part.n_function++] = message;
    *message = (Pprof__Function)PPROF__FUNCTION__INIT;
    message->id = assign_id(encoder->function_ids, function);
    message->name = name_index(encoder, function->name);
    message->filename = file_index(encoder, function->file);
    message->start_line = function->first_line;
    return (uint32_t)message->id;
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
    if (!function->native && !function->begins_at_zero)
        return RUBY_MAPPING_ID;

    const struct native_file *file = function->native ? function->native : &no_file;
    const char *path = function->native ? function->file : PPROF_ZERO_MAPPING;
    g_autofree char *key = g_strconcat(file->build_id, " ", path, NULL);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->mapping_ids, key));
    if (!id) {
        id = assign_id(encoder->mapping_ids, g_steal_pointer(&key));
        write_mapping(encoder, RUBY_MAPPING_ID + id, path, file);
    }
    return RUBY_MAPPING_ID + id;
}

// Adds the location to the batch if it is new.
static uint32_t location_id(struct encoder *encoder, const struct frame *frame)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->location_ids, frame));
    if (known)
        return known;

    struct batch *batch = &encoder->batch;
    if (batch->part.n_location == BATCH_SIZE)
        write_batch(encoder);

    const size_t at = batch->part.n_location++;
    Pprof__Line *line = batch->line_list[at] = &batch->lines[at];
    *line = (Pprof__Line)PPROF__LINE__INIT;
    line->function_id = function_id(encoder, frame->function);
    line->line = frame->line;

    Pprof__Location *message = batch->location_list[at] = &batch->locations[at];
    *message = (Pprof__Location)PPROF__LOCATION__INIT;
    message->id = assign_id(encoder->location_ids, frame);
    message->mapping_id = mapping_id(encoder, frame->function);
    message->address = frame->address;
    message->n_line = 1;
    message->line = &batch->line_list[at];
    return (uint32_t)message->id;
}

// Returns the location id of each node.
static uint32_t *write_locations(struct encoder *encoder, const struct stack_tree *stacks)
{
    const struct stack_node *nodes = stack_tree_nodes(stacks);
    const uint32_t size = stack_tree_size(stacks);
    uint32_t *node_locations = g_new0(uint32_t, size);

    for (uint32_t id = 1; id < size && !encoder->sink->error; id++) {
        __builtin_prefetch(nodes[MIN(id + 2 * LOOK_AHEAD, size - 1)].frame);
        __builtin_prefetch(nodes[MIN(id + LOOK_AHEAD, size - 1)].frame->function);
        node_locations[id] = location_id(encoder, nodes[id].frame);
    }
    write_batch(encoder);
    return node_locations;
}

static void append_packed(GByteArray *bytes, const Pprof__Sample *sample)
{
    const guint start = bytes->len;

    g_byte_array_set_size(bytes, start + (guint)pprof__sample__get_packed_size(sample));
    pprof__sample__pack(sample, bytes->data + start);
}

static const GByteArray *packed_labels(struct encoder *encoder, const struct labels *labels)
{
    GByteArray *packed = g_hash_table_lookup(encoder->packed_labels, labels);
    if (packed)
        return packed;

    packed = g_byte_array_new();
    for (size_t i = 0; i < labels->count; i++) {
        Pprof__Label label = PPROF__LABEL__INIT;
        label.key = string_index(encoder, labels->items[i].key);
        label.str = string_index(encoder, labels->items[i].value);

        Pprof__Sample part = PPROF__SAMPLE__INIT;
        part.n_label = 1;
        part.label = (Pprof__Label *[]){&label};
        append_packed(packed, &part);
    }
    g_hash_table_insert(encoder->packed_labels, (void *)labels, packed);
    return packed;
}

// Returns its size.
static size_t pack_varint(uint32_t value, uint8_t bytes[MAX_VARINT_SIZE])
{
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    return size;
}

static struct packed_stack packed_stack_new(const struct stack_tree *stacks)
{
    uint32_t deepest = 1;

    for (uint32_t id = 1; id < stack_tree_size(stacks); id++)
        deepest = MAX(deepest, stack_tree_nodes(stacks)[id].depth);

    const size_t size = (size_t)deepest * MAX_VARINT_SIZE;
    uint8_t *bytes = g_malloc0(size);
    return (struct packed_stack){bytes, bytes + size, bytes + size};
}

static void push_location(struct packed_stack *stack, uint32_t id)
{
    uint8_t varint[MAX_VARINT_SIZE];

    for (size_t size = pack_varint(id, varint); size > 0;)
        *--stack->start = varint[--size];
}

static void pop_location(struct packed_stack *stack)
{
    while (*stack->start++ >= 0x80)
        continue;
}

static void add_sample(struct encoder *encoder, const struct profile_row *row,
                       const struct packed_stack *stack)
{
    struct batch *batch = &encoder->batch;
    const GByteArray *labels = packed_labels(encoder, row->labels);
    const guint start = batch->sample_bytes->len;
    const guint stack_size = (guint)(stack->end - stack->start);
    uint8_t field[1 + MAX_VARINT_SIZE] = {LOCATIONS_TAG};
    Pprof__Sample sample = PPROF__SAMPLE__INIT;

    g_byte_array_append(batch->sample_bytes, field, 1 + pack_varint(stack_size, field + 1));
    g_byte_array_append(batch->sample_bytes, stack->start, stack_size);
    sample.n_value = encoder->value_count;
    sample.value = (int64_t[]){row->count, row->weight};
    sample.estimate = row->is_estimate ? (uint64_t)row->observations + 1 : 0;

    append_packed(batch->sample_bytes, &sample);
    g_byte_array_append(batch->sample_bytes, labels->data, labels->len);
    batch->samples[batch->part.n_sample++].len = batch->sample_bytes->len - start;
    if (batch->part.n_sample == BATCH_SIZE)
        write_batch(encoder);
}

// In the order of their stacks, which also compresses faster and better than any other.
static void write_samples(struct encoder *encoder, const struct profile *profile)
{
    g_autofree uint32_t *node_locations = write_locations(encoder, profile_stacks(profile));
    g_autoptr(stack_walk_t) walk = stack_walk_new(profile);
    struct packed_stack stack = packed_stack_new(profile_stacks(profile));

    stack_walk_start(walk, NULL);
    for (struct stack_step step; !encoder->sink->error && stack_walk_next(walk, &step);) {
        if (step.kind == STEP_ENTER)
            push_location(&stack, node_locations[step.stack]);
        else if (step.kind == STEP_ROW)
            add_sample(encoder, step.row, &stack);
        else
            pop_location(&stack);
    }
    write_batch(encoder);
    g_free(stack.bytes);
}

static Pprof__ValueType value_type(struct encoder *encoder, const struct value_type *type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;

    message.type = string_index(encoder, type->name);
    message.unit = string_index(encoder, type->unit);
    return message;
}

static void write_header(struct encoder *encoder, const struct profile *profile)
{
    static const struct value_type records = {PPROF_RECORDS, "count"};
    const struct profile_header *header = profile_header(profile);
    const struct profile_type *type = header->type;
    Pprof__ValueType count =
        value_type(encoder, profile_lacks_counts(profile) ? &records : &type->count);
    Pprof__ValueType weight = type->weight.name ? value_type(encoder, &type->weight) : count;

    Pprof__ValueType period = type->is_periodic ? weight : count;

    if (type->is_named_by_period)
        period.type = string_index(encoder, type->name);

    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_type = encoder->value_count;
    part.sample_type = (Pprof__ValueType *[]){&count, &weight};
    part.time_nanos = header->time_ns;
    // Parca takes 0 for "not a delta".
    part.duration_nanos = MAX(header->duration_ns, type->is_reading ? 0 : 1);
    part.whole_runs = profile_extent(profile, EXTENT_RUNS, false);
    part.base_whole_runs = profile_extent(profile, EXTENT_RUNS, true);
    part.base_duration_nanos = profile_extent(profile, EXTENT_TIME, true);
    part.period_type = &period;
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
    for (guint i = 0; i < encoder->strings->len && !encoder->sink->error; i += BATCH_SIZE) {
        part.n_string_table = MIN(encoder->strings->len - i, BATCH_SIZE);
        part.string_table = (char **)encoder->strings->pdata + i;
        write_part(encoder, &part);
        part.n_comment = 0;
    }
}

static void encoder_init(struct encoder *encoder, const struct profile *profile,
                         const struct format_options *options, struct sink *sink)
{
    *encoder = (struct encoder){
        .sink = sink,
        .gzip = gzip_new(),
        .packed = g_byte_array_new(),
        .value_count = profile_header(profile)->type->weight.name ? 2 : 1,
        .strings = g_ptr_array_new(),
        .made_strings = g_string_chunk_new(4096),
        .string_indexes = g_hash_table_new(g_str_hash, g_str_equal),
        .function_ids = g_hash_table_new(NULL, NULL),
        .location_ids = g_hash_table_new(NULL, NULL),
        .mapping_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .packed_labels =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_byte_array_unref),
        .batch.sample_bytes = g_byte_array_new(),
    };
    if (options->audience == AUDIENCE_PEOPLE)
        encoder->cut_name = g_regex_new(NAME_THAT_PPROF_CUTS, G_REGEX_RAW, 0, NULL);
    start_batch(&encoder->batch);
    string_index(encoder, ""); // must be string 0
}

static void encoder_finish(struct encoder *encoder)
{
    g_autoptr(GBytes) rest = gzip_finish(encoder->gzip);

    g_string_append_len(encoder->sink->text, g_bytes_get_data(rest, NULL),
                        (gssize)g_bytes_get_size(rest));
    g_byte_array_unref(encoder->batch.sample_bytes);
    g_hash_table_unref(encoder->packed_labels);
    g_hash_table_unref(encoder->mapping_ids);
    g_hash_table_unref(encoder->location_ids);
    g_hash_table_unref(encoder->function_ids);
    g_hash_table_unref(encoder->string_indexes);
    g_string_chunk_free(encoder->made_strings);
    g_ptr_array_unref(encoder->strings);
    g_clear_pointer(&encoder->cut_name, g_regex_unref);
    g_byte_array_unref(encoder->packed);
}

void pprof_write(const struct profile *profile, const struct format_options *options,
                 struct sink *sink)
{
    g_autoptr(GPtrArray) comments = basis_and_comments(profile);
    struct encoder encoder;

    encoder_init(&encoder, profile, options, sink);
    write_header(&encoder, profile);
    write_mapping(&encoder, RUBY_MAPPING_ID, RUBY_MAPPING_NAME, &no_file);
    write_samples(&encoder, profile);
    write_comments_and_strings(&encoder, comments);
    encoder_finish(&encoder);
}

GBytes *pprof_encode(const struct profile *profile, const struct format_options *options)
{
    return format_encode(format_default(), profile, false, options);
}
