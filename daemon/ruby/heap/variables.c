#include "ruby/heap/variables.h"

#include "ruby/class.h"
#include "ruby/heap/generic_table.h"
#include "ruby/heap/shapes.h"
#include "ruby/ids.h"
#include "ruby/object.h"

#define MAX_NAMES       65536
#define MAX_ANCESTORS   64
#define EMBEDDED_VALUES 3 // before shapes
// From 4.0 on:
#define HAS_FIELDS_MASK   (((UINT64_C(1) << 19) - 1) << RUBY_SHAPE_SHIFT | UINT64_C(1) << 59)
#define STRUCT_IS_GENERIC (1U << 20)

struct ruby_variables {
    struct heap_reader *reader;
    struct generic_table *generic; // NULL until it is needed
    // Each has arrays of IDs, by index.
    GHashTable *names; // by shape or class
    GHashTable *members;
};

struct ruby_variables *ruby_variables_new(struct heap_reader *reader)
{
    struct ruby_variables *variables = g_new(struct ruby_variables, 1);

    *variables = (struct ruby_variables){
        .reader = reader,
        .names = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .members = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
    };
    return variables;
}

void ruby_variables_free(struct ruby_variables *variables)
{
    if (!variables)
        return;
    generic_table_free(variables->generic);
    g_hash_table_unref(variables->names);
    g_hash_table_unref(variables->members);
    g_free(variables);
}

bool heap_slot_read(struct heap_reader *reader, uint64_t address,
                    uint64_t words[HEAP_MAX_SLOT_WORDS], struct heap_slot *slot)
{
    const struct heap_page_layout *page = &reader->ruby->vm->layout->page;
    const uint64_t body = address >> page->size_log << page->size_log;
    const uint64_t descriptor = heap_word(reader, body);
    const uint64_t start = heap_word(reader, descriptor + page->start);
    const uint32_t size =
        page->has_slot_size ? (uint16_t)heap_word(reader, descriptor) : RUBY_SMALLEST_SLOT;

    *slot = (struct heap_slot){address, words, size};
    return walk_is_pointer(address) && size >= RUBY_SMALLEST_SLOT &&
           size <= HEAP_MAX_SLOT_WORDS * WORD_BYTES && start > body && start <= address &&
           (address - start) % size == 0 && heap_read(reader, address, words, size);
}

uint64_t ruby_class_field(struct heap_reader *reader, const struct heap_slot *slot, uint8_t offset)
{
    const uint8_t extension = reader->ruby->vm->layout->class_extension;

    if (extension)
        return heap_word(reader, slot->words[extension / WORD_BYTES] + offset);
    return offset < slot->size ? slot->words[offset / WORD_BYTES] : 0;
}

static struct variable_store store_in_slot(const struct heap_slot *slot, uint64_t count)
{
    return (struct variable_store){.copied = &slot->words[OBJECT_FIRST],
                                   .count = MIN(count, slot->size / WORD_BYTES - OBJECT_FIRST)};
}

bool ruby_variable_store(struct heap_reader *reader, const struct heap_slot *slot,
                         struct variable_store *store)
{
    const enum variable_storage storage = reader->layout->variables;
    const uint64_t *words = slot->words;
    const bool is_apart = storage == VARIABLES_IN_FIELDS ? words[0] & RUBY_OBJECT_APART
                                                         : !(words[0] & RUBY_OBJECT_EMBEDDED);
    struct ruby_shape shape;
    struct ruby_table table;

    if (storage == VARIABLES_BY_CLASS) {
        const uint64_t count = (uint32_t)words[OBJECT_FIRST];

        *store = is_apart ? (struct variable_store){.address = words[OBJECT_FIRST + 1],
                                                    .count = count,
                                                    .bytes = count * WORD_BYTES}
                          : store_in_slot(slot, EMBEDDED_VALUES);
    } else if (!ruby_shape_of(reader, slot, &shape)) {
        return false;
    } else if (shape.is_complex) {
        if (!named_table_read(reader, words[OBJECT_FIRST], &table))
            return false;
        *store = (struct variable_store){.address = table.address,
                                         .bytes = table.bytes + HASH_TABLE_WORDS * WORD_BYTES,
                                         .is_table = true};
    } else {
        *store = is_apart ? (struct variable_store){.address = words[OBJECT_FIRST],
                                                    .count = shape.count,
                                                    .bytes = (uint64_t)shape.capacity * WORD_BYTES}
                          : store_in_slot(slot, shape.count);
    }
    return true;
}

static void set_name(GArray *names, uint64_t index, uint64_t id)
{
    if (index >= MAX_NAMES)
        return;
    if (index >= names->len)
        g_array_set_size(names, (guint)index + 1);
    g_array_index(names, uint64_t, index) = id;
}

// A shape is made after its parent, so anything else is no tree of shapes.
static void read_shape_names(struct heap_reader *reader, struct ruby_shape shape, GArray *names)
{
    do {
        if (shape.name && shape.count)
            set_name(names, shape.count - 1, shape.name);
        reader->allowance -= WORD_BYTES;
    } while (shape.parent < shape.id && ruby_shape_read(reader, shape.parent, &shape));
    reader->allowance -= (int64_t)names->len * 64;
}

struct index_reading {
    struct heap_reader *reader;
    GArray *names;
};

static void take_index(uint64_t id, uint64_t value, void *data)
{
    const struct index_reading *reading = data;
    struct heap_reader *reader = reading->reader;

    set_name(reading->names,
             reader->layout->indexes_by_entry ? (uint32_t)heap_word(reader, value) : value, id);
}

// Returns the names under `key`, and sets `is_new` if it had to add an empty array.
static GArray *names_under(GHashTable *known, uint64_t key, bool *is_new)
{
    GArray *names = g_hash_table_lookup(known, GSIZE_TO_POINTER(key));

    *is_new = names == NULL;
    if (!names) {
        names = g_array_new(FALSE, TRUE, sizeof(uint64_t));
        g_hash_table_insert(known, GSIZE_TO_POINTER(key), names);
    }
    return names;
}

// The table is the first field of the extension of the object's class, past any singleton class.
static const GArray *names_by_class(struct ruby_variables *variables, uint64_t klass)
{
    struct heap_reader *reader = variables->reader;
    const struct ruby *ruby = reader->ruby;
    GArray *names = g_hash_table_lookup(variables->names, GSIZE_TO_POINTER(klass));
    struct ruby_object real;
    struct ruby_table table;
    bool is_new;

    if (names || !walk_class(&ruby->memory, &ruby->vm->walk, klass, &real))
        return names;
    names = names_under(variables->names, real.address, &is_new);

    const uint64_t extension = real.words[ruby->vm->layout->class_extension / WORD_BYTES];
    if (is_new && hash_table_read(reader, heap_word(reader, extension), &table))
        ruby_table_each(reader, &table, take_index, &(struct index_reading){reader, names});
    reader->allowance -= is_new ? (int64_t)names->len * 64 : 0;
    return names;
}

static const GArray *names_of(struct ruby_variables *variables, const struct heap_slot *slot)
{
    struct ruby_shape shape;
    bool is_new;

    if (variables->reader->layout->variables == VARIABLES_BY_CLASS)
        return names_by_class(variables, slot->words[OBJECT_CLASS]);
    if (variables->reader->allowance < 0 || !ruby_shape_of(variables->reader, slot, &shape))
        return NULL;

    GArray *names = names_under(variables->names, shape.id, &is_new);
    if (is_new)
        read_shape_names(variables->reader, shape, names);
    return names;
}

static uint64_t name_at(const GArray *names, uint64_t index)
{
    return names && index < names->len ? g_array_index(names, uint64_t, index) : 0;
}

static void take_values(struct heap_reader *reader, const struct variable_store *store,
                        const GArray *names, table_entry_fn *take, void *data)
{
    struct heap_items items;
    uint64_t index = 0;

    if (store->copied) {
        for (; index < store->count; index++)
            take(name_at(names, index), store->copied[index], data);
        return;
    }
    heap_items_start(&items, reader, store->address, store->count, 1);
    for (const uint64_t *value; (value = heap_items_next(&items)); index++)
        take(name_at(names, index), *value, data);
}

static void take_store(struct ruby_variables *variables, const struct heap_slot *slot,
                       const struct variable_store *store, table_entry_fn *take, void *data)
{
    struct ruby_table table;

    if (!store->is_table && store->count)
        take_values(variables->reader, store, names_of(variables, slot), take, data);
    else if (store->is_table && named_table_read(variables->reader, store->address, &table))
        ruby_table_each(variables->reader, &table, take, data);
}

static void take_class_variables(struct ruby_variables *variables, const struct heap_slot *slot,
                                 table_entry_fn *take, void *data)
{
    struct heap_reader *reader = variables->reader;
    const enum variable_storage storage = reader->layout->variables;
    struct variable_store store = {
        .address = ruby_class_field(reader, slot, reader->layout->class_variables)};
    struct ruby_shape shape = {.is_complex = true};

    if (storage == VARIABLES_IN_FIELDS) {
        take(0, store.address, data);
    } else if (storage == VARIABLES_BY_CLASS || ruby_shape_of(reader, slot, &shape)) {
        store.count = shape.count;
        store.is_table = shape.is_complex;
        take_store(variables, slot, &store, take, data);
    }
}

static uint64_t find_generic(struct ruby_variables *variables, const struct heap_slot *slot)
{
    if (!variables->generic)
        variables->generic = generic_table_read(variables->reader);
    return generic_table_find(variables->generic, slot->address);
}

static struct variable_store members_of(const struct heap_reader *reader,
                                        const struct heap_slot *slot)
{
    const uint64_t count = slot->words[0] >> RUBY_STRUCT_SHIFT & reader->layout->struct_mask;

    return count ? store_in_slot(slot, count)
                 : (struct variable_store){.address = slot->words[OBJECT_FIRST + 1],
                                           .count = slot->words[OBJECT_FIRST]};
}

static uint64_t find_fields(struct ruby_variables *variables, const struct heap_slot *slot)
{
    if (heap_slot_type(slot) == RUBY_T_DATA && slot->words[0] & RUBY_DATA_IS_TYPED)
        return slot->words[OBJECT_FIRST];
    if (heap_slot_type(slot) != RUBY_T_STRUCT || slot->words[0] & STRUCT_IS_GENERIC)
        return find_generic(variables, slot);

    const struct variable_store members = members_of(variables->reader, slot);
    const uint64_t after = OBJECT_FIRST + (members.copied ? members.count : 2);
    return after < slot->size / WORD_BYTES ? slot->words[after] : 0;
}

// The table leads to a count with the values after it or, for a complex shape, to another table.
static void take_generic(struct ruby_variables *variables, const struct heap_slot *slot,
                         table_entry_fn *take, void *data)
{
    struct heap_reader *reader = variables->reader;
    const uint64_t address = find_generic(variables, slot);
    const uint64_t first = heap_word(reader, address);
    struct ruby_shape shape = {.count = (uint32_t)first};

    if (reader->layout->variables == VARIABLES_BY_SHAPE && !ruby_shape_of(reader, slot, &shape))
        return;

    const struct variable_store store = {.address = shape.is_complex ? first : address + WORD_BYTES,
                                         .count = MIN(shape.count, (uint32_t)first),
                                         .is_table = shape.is_complex};
    take_store(variables, slot, &store, take, data);
}

void ruby_variables_each(struct ruby_variables *variables, const struct heap_slot *slot,
                         table_entry_fn *take, void *data)
{
    const struct heap_objects_layout *layout = variables->reader->layout;
    const uint32_t type = heap_slot_type(slot);
    struct variable_store store;

    if (type == RUBY_T_OBJECT ||
        (type == RUBY_T_IMEMO && layout->fields && heap_slot_imemo(slot) == layout->fields)) {
        if (ruby_variable_store(variables->reader, slot, &store))
            take_store(variables, slot, &store, take, data);
    } else if (type == RUBY_T_CLASS || type == RUBY_T_MODULE) {
        take_class_variables(variables, slot, take, data);
    } else if (type == RUBY_T_IMEMO || type == RUBY_T_ICLASS) {
        return;
    } else if (layout->variables == VARIABLES_IN_FIELDS) {
        if (slot->words[0] & HAS_FIELDS_MASK)
            take(0, find_fields(variables, slot), data);
    } else if (slot->words[0] & RUBY_HAS_GENERIC) {
        take_generic(variables, slot, take, data);
    }
}

struct member_search {
    struct ruby_variables *variables;
    uint64_t list;
    bool is_in_fields;
};

static void search_members(uint64_t id, uint64_t value, void *data)
{
    struct member_search *search = data;
    struct heap_reader *reader = search->variables->reader;
    uint64_t words[HEAP_MAX_SLOT_WORDS];
    struct heap_slot fields;

    if (id && ruby_string_equals(reader->ruby, ruby_id_string(reader->ruby, id), "__members__")) {
        search->list = value;
    } else if (!id && !search->is_in_fields && heap_slot_read(reader, value, words, &fields)) {
        search->is_in_fields = true;
        ruby_variables_each(search->variables, &fields, search_members, search);
        search->is_in_fields = false;
    }
}

// One that was made from a string as the program ran is an object, with its ID after its name.
static uint64_t id_of_symbol(const struct ruby *ruby, uint64_t symbol)
{
    struct ruby_object object;

    if ((uint8_t)symbol == RUBY_SYMBOL_TAG)
        return symbol >> RUBY_SYMBOL_TAG_BITS;
    return ruby_read_typed(ruby, symbol, RUBY_T_SYMBOL, &object) ? object.words[SYMBOL_NAME + 1]
                                                                 : 0;
}

// The class that `Struct.new` made has their symbols in a hidden variable.
static void read_member_names(struct ruby_variables *variables, uint64_t klass, GArray *names)
{
    struct heap_reader *reader = variables->reader;
    struct member_search search = {.variables = variables};
    uint64_t words[HEAP_MAX_SLOT_WORDS];
    struct heap_slot slot;

    for (int i = 0;
         i < MAX_ANCESTORS && !search.list && heap_slot_read(reader, klass, words, &slot);
         i++, klass = ruby_class_super(reader->ruby, klass))
        ruby_variables_each(variables, &slot, search_members, &search);
    for (uint64_t i = 0, symbol; i < MAX_NAMES && reader->allowance > 0 &&
                                 (symbol = ruby_array_at(reader->ruby, search.list, i));
         i++, reader->allowance -= 1024)
        set_name(names, i, id_of_symbol(reader->ruby, symbol));
}

void ruby_members_each(struct ruby_variables *variables, const struct heap_slot *slot,
                       table_entry_fn *take, void *data)
{
    const struct variable_store store = members_of(variables->reader, slot);
    const uint64_t klass = slot->words[OBJECT_CLASS];
    bool is_new;
    GArray *names = names_under(variables->members, klass, &is_new);

    if (is_new)
        read_member_names(variables, klass, names);
    take_values(variables->reader, &store, names, take, data);
}
