#include "ruby/heap/values.h"

#include <string.h>

#include "ruby/heap/contents.h"
#include "ruby/ids.h"
#include "ruby/object.h"

#define VALUE_ALLOWANCE (4 << 20)
// Of a large table only the start is read. Deleted entries count here.
#define TABLE_ENTRIES 1020
#define FLONUM_MASK   3
#define FLONUM_TAG    2
#define FLONUM_ZERO   UINT64_C(0x8000000000000002)

struct ruby_values *ruby_values_new(const struct ruby *ruby, GError **error)
{
    struct heap_reader *reader = heap_reader_new(ruby, error);

    if (!reader)
        return NULL;

    struct ruby_values *values = g_new(struct ruby_values, 1);
    *values = (struct ruby_values){reader, ruby_variables_new(reader),
                                   g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return values;
}

void ruby_values_free(struct ruby_values *values)
{
    if (!values)
        return;
    g_hash_table_unref(values->names);
    ruby_variables_free(values->variables);
    heap_reader_free(values->reader);
    g_free(values);
}

void ruby_values_begin(struct ruby_values *values)
{
    heap_reader_forget(values->reader);
    values->reader->allowance = VALUE_ALLOWANCE;
}

const char *ruby_values_name(struct ruby_values *values, uint64_t id)
{
    void *name = NULL;

    if (id && !g_hash_table_lookup_extended(values->names, GSIZE_TO_POINTER(id), NULL, &name)) {
        name = ruby_id_name(values->reader->ruby, id);
        g_hash_table_insert(values->names, GSIZE_TO_POINTER(id), name);
    }
    return name;
}

bool ruby_values_copy(struct ruby_values *values, uint64_t value, struct ruby_copy *copy)
{
    return walk_is_pointer(value) &&
           heap_slot_read(values->reader, value, copy->words, &copy->slot);
}

// Most are kept in the value itself: rotated, with the tag in place of two bits of the exponent
// that follow from the third.
bool ruby_values_float(struct ruby_values *values, uint64_t value, double *number)
{
    struct ruby_copy copy;
    uint64_t bits;

    if ((value & FLONUM_MASK) == FLONUM_TAG) {
        const uint64_t rotated = (value & ~(uint64_t)FLONUM_MASK) | (value >> 63 ? 1 : 2);

        bits = value == FLONUM_ZERO ? 0 : rotated >> 3 | rotated << 61;
    } else if (ruby_values_copy(values, value, &copy) &&
               heap_slot_type(&copy.slot) == RUBY_T_FLOAT) {
        bits = copy.words[OBJECT_FIRST];
    } else {
        return false;
    }
    memcpy(number, &bits, sizeof(*number));
    return true;
}

struct name_search {
    struct ruby_values *values;
    const char *name;
    uint64_t value;
};

static void take_if_named(uint64_t id, uint64_t value, void *data)
{
    struct name_search *search = data;

    if (!search->value && value != search->values->reader->layout->undefined &&
        g_strcmp0(ruby_values_name(search->values, id), search->name) == 0)
        search->value = value;
}

uint64_t ruby_values_variable(struct ruby_values *values, uint64_t object, const char *name)
{
    struct name_search search = {values, name, 0};
    struct ruby_copy copy;

    if (ruby_values_copy(values, object, &copy) && heap_slot_type(&copy.slot) == RUBY_T_OBJECT)
        ruby_variables_each(values->variables, &copy.slot, take_if_named, &search);
    return search.value;
}

uint64_t ruby_values_fiber_local(struct ruby_values *values, uint64_t context, const char *name)
{
    struct heap_reader *reader = values->reader;
    struct name_search search = {values, name, 0};
    struct ruby_table table;

    if (named_table_read(reader, heap_word(reader, context + reader->layout->context.storage),
                         &table))
        ruby_table_each(reader, &table, take_if_named, &search);
    return search.value;
}

GArray *ruby_values_elements(struct ruby_values *values, uint64_t array, guint limit,
                             bool *has_more)
{
    GArray *elements = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct ruby_copy copy;

    *has_more = false;
    if (!ruby_values_copy(values, array, &copy) || heap_slot_type(&copy.slot) != RUBY_T_ARRAY)
        return elements;

    const struct value_run run = ruby_array_elements(values->reader, &copy.slot);
    g_array_set_size(elements, (guint)MIN(run.count, limit));
    if (elements->len &&
        !heap_read(values->reader, run.address, elements->data, (size_t)elements->len * WORD_BYTES))
        g_array_set_size(elements, 0);
    *has_more = run.count > elements->len;
    return elements;
}

static void take_pair(uint64_t key, uint64_t value, void *pairs)
{
    g_array_append_vals(pairs, (const uint64_t[]){key, value}, 2);
}

GArray *ruby_values_pairs(struct ruby_values *values, uint64_t hash, guint limit, bool *has_more)
{
    GArray *pairs = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    struct ruby_copy copy;
    struct ruby_table table;

    *has_more = false;
    if (!ruby_values_copy(values, hash, &copy) || heap_slot_type(&copy.slot) != RUBY_T_HASH)
        return pairs;
    if (!(copy.words[0] & RUBY_HASH_HAS_TABLE)) {
        ruby_hash_each(values->reader, &copy.slot, take_pair, pairs);
    } else if (ruby_hash_table(values->reader, &copy.slot, &table)) {
        *has_more = table.count > TABLE_ENTRIES;
        table.count = MIN(table.count, TABLE_ENTRIES);
        ruby_table_each(values->reader, &table, take_pair, pairs);
    } else {
        *has_more = true;
    }
    *has_more |= pairs->len > 2 * limit;
    return g_array_set_size(pairs, MIN(pairs->len, 2 * limit));
}
