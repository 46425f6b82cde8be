#include "ruby/heap/generic_table.h"

#include "ruby/heap/tables.h"
#include "ruby/object.h"

#define PROOF_ENTRIES 64

struct generic_entry {
    uint64_t object;
    uint64_t value;
};

struct generic_table {
    GArray *entries; // of struct generic_entry, by object
};

struct proof {
    struct heap_reader *reader;
    int lead; // of the entries that fit over those that do not, whose objects may just have died
};

static void weigh_entry(uint64_t key, uint64_t value, void *data)
{
    struct proof *proof = data;
    struct heap_reader *reader = proof->reader;
    const bool fits =
        heap_anonymous_words(reader, key) && heap_anonymous_words(reader, value) &&
        (reader->layout->fields
             ? (heap_word(reader, value) & RUBY_IMEMO_MASK) ==
                   (RUBY_T_IMEMO | (uint64_t)reader->layout->fields << RUBY_IMEMO_SHIFT)
             : heap_word(reader, key) & RUBY_HAS_GENERIC &&
                   ruby_is(reader->ruby, heap_word(reader, key + OBJECT_CLASS * WORD_BYTES),
                           RUBY_T_CLASS));

    proof->lead += fits ? 1 : -1;
}

static bool is_generic(struct heap_reader *reader, struct ruby_table table)
{
    struct proof proof = {.reader = reader};

    // The earliest entries have lived longest, but a run of them may have been deleted.
    for (uint64_t left = table.count; left && !proof.lead; left -= table.count) {
        table.count = MIN(left, PROOF_ENTRIES);
        ruby_table_each(reader, &table, weigh_entry, &proof);
        table.entries += table.count * table.entry_words * WORD_BYTES;
    }
    return proof.lead > 0;
}

static void add_entry(uint64_t key, uint64_t value, void *entries)
{
    g_array_append_vals(entries, &(struct generic_entry){key, value}, 1);
}

static int compare_entries(const void *left, const void *right)
{
    const uint64_t a = ((const struct generic_entry *)left)->object;
    const uint64_t b = ((const struct generic_entry *)right)->object;

    return (a > b) - (a < b);
}

// One of the interpreter's variables points at it.
struct generic_table *generic_table_read(struct heap_reader *reader)
{
    struct generic_table *generic = g_new(struct generic_table, 1);
    size_t count;
    g_autofree uint64_t *variables = ruby_read_variables(reader->ruby, &count);

    generic->entries = g_array_new(FALSE, FALSE, sizeof(struct generic_entry));
    for (size_t i = 0; i < count && !generic->entries->len; i++) {
        struct ruby_table table;

        if (heap_anonymous_words(reader, variables[i]) &&
            hash_table_read(reader, variables[i], &table) && is_generic(reader, table))
            ruby_table_each(reader, &table, add_entry, generic->entries);
    }
    g_array_sort(generic->entries, compare_entries);
    return generic;
}

void generic_table_free(struct generic_table *table)
{
    if (table)
        g_array_unref(table->entries);
    g_free(table);
}

uint64_t generic_table_find(const struct generic_table *table, uint64_t object)
{
    const struct generic_entry key = {.object = object};
    const struct generic_entry *entry =
        table->entries->len
            ? bsearch(&key, table->entries->data, table->entries->len, sizeof(key), compare_entries)
            : NULL;

    return entry ? entry->value : 0;
}
