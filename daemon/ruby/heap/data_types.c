#include "ruby/heap/data_types.h"

#define MAX_NAME  64
#define MAX_TYPES 4096

static const struct data_type known_types[] = {
    {"proc", DATA_BLOCK, 5},
    {"binding", DATA_BLOCK, 6},
    {"VM/thread", DATA_THREAD, 0},
    {"fiber", DATA_FIBER, 0},
    {"set", DATA_SET, SET_TABLE_WORDS},
    {"VM/cc_table", DATA_CALL_CACHES, 0},
    {"weakkeymap", DATA_WEAK_KEYS, 0},
    {"queue", DATA_VALUES, 4},
    {"sized_queue", DATA_VALUES, 4},
    {"Thread::Queue", DATA_VALUES, 4},
    {"Thread::SizedQueue", DATA_VALUES, 4},
    {"method", DATA_VALUES, 4},
    {"enumerator", DATA_VALUES, 10},
    {"generator", DATA_VALUES, 2},
    {"yielder", DATA_VALUES, 1},
    {"ractor", DATA_OPAQUE, 96},
    // The roots are taken from the VM itself.
    {"VM", DATA_LEAF, 0},
    {"weakmap", DATA_LEAF, 0},
    {"VM/concurrent_set", DATA_LEAF, 0},
    {"VM/_id2ref_table", DATA_LEAF, 0},
};

struct data_types {
    struct heap_reader *reader;
    GHashTable *by_address;
    GStringChunk *names;
};

struct data_types *data_types_new(struct heap_reader *reader)
{
    struct data_types *types = g_new(struct data_types, 1);

    *types = (struct data_types){reader, g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                 g_string_chunk_new(MAX_NAME)};
    return types;
}

void data_types_free(struct data_types *types)
{
    if (!types)
        return;
    g_hash_table_unref(types->by_address);
    g_string_chunk_free(types->names);
    g_free(types);
}

// A name is a literal in a library. Text in any other memory could be the program's data.
static const char *read_name(struct data_types *types, uint64_t address)
{
    char name[MAX_NAME];

    if (heap_anonymous_words(types->reader, address & -(uint64_t)WORD_BYTES))
        return NULL;
    for (size_t i = 0; i < MAX_NAME && heap_read(types->reader, address + i, &name[i], 1); i++) {
        if (!name[i])
            return g_string_chunk_insert(types->names, name);
        if (!g_ascii_isprint(name[i]))
            break;
    }
    return NULL;
}

// An rb_data_type_t starts with its name and its function for the collector.
static struct data_type read_type(struct data_types *types, uint64_t address)
{
    const char *name = read_name(types, heap_word(types->reader, address));

    for (size_t i = 0; name && i < G_N_ELEMENTS(known_types); i++) {
        if (g_str_equal(name, known_types[i].name))
            return known_types[i];
    }
    return (struct data_type){
        name, heap_word(types->reader, address + WORD_BYTES) ? DATA_OPAQUE : DATA_LEAF, 0};
}

const struct data_type *data_types_find(struct data_types *types, const struct data_object *object)
{
    static const struct data_type opaque = {.kind = DATA_OPAQUE};
    static const struct data_type leaf = {.kind = DATA_LEAF};
    struct data_type *type = g_hash_table_lookup(types->by_address, GSIZE_TO_POINTER(object->type));

    if (type)
        return type;
    if (!object->type || g_hash_table_size(types->by_address) >= MAX_TYPES)
        return object->type || object->has_marker ? &opaque : &leaf;
    type = g_new(struct data_type, 1);
    *type = read_type(types, object->type);
    g_hash_table_insert(types->by_address, GSIZE_TO_POINTER(object->type), type);
    return type;
}
