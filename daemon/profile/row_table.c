#include "profile/row_table.h"

#include <string.h>

#include "profile/hash.h"

#define INITIAL_CAPACITY 64

void row_table_clear(struct row_table *table)
{
    for (uint32_t i = 0; i < table->size; i++)
        labels_unref(table->entries[i].row.labels);
    g_free(table->entries);
    g_free(table->index);
    *table = (struct row_table){0};
}

static size_t index_size(const struct row_table *table)
{
    return sizeof(*table->index) * 2 * table->capacity;
}

struct row_table row_table_copy(const struct row_table *table)
{
    const struct row_table copy = {
        .entries = g_new(struct row_entry, table->capacity),
        .size = table->size,
        .capacity = table->capacity,
        .index = g_memdup2(table->index, index_size(table)),
    };

    for (uint32_t i = 0; i < table->size; i++) {
        copy.entries[i] = table->entries[i];
        labels_ref(copy.entries[i].row.labels);
    }
    return copy;
}

static uint32_t *slot_at(const struct row_table *table, uint32_t stack_hash,
                         const struct labels *labels, uint32_t probes)
{
    const uint32_t home = hash_finish(hash_add(stack_hash, labels));

    return &table->index[(home + probes) & (2 * table->capacity - 1)];
}

// The slot of the row's like, or else the free one where it belongs.
static uint32_t *find_slot(const struct row_table *table, uint32_t stack_hash,
                           const struct profile_row *row)
{
    for (uint32_t probes = 0;; probes++) {
        uint32_t *slot = slot_at(table, stack_hash, row->labels, probes);
        const struct profile_row *other = *slot ? &table->entries[*slot - 1].row : NULL;

        if (!other || (other->stack == row->stack && other->labels == row->labels &&
                       other->is_estimate == row->is_estimate))
            return slot;
    }
}

static void clear_index(struct row_table *table)
{
    g_free(table->index);
    table->index = g_malloc0(index_size(table));
}

static void rebuild_index(struct row_table *table)
{
    clear_index(table);
    for (uint32_t i = 0; i < table->size; i++)
        *find_slot(table, table->entries[i].stack_hash, &table->entries[i].row) = i + 1;
}

struct profile_row *row_table_add(struct row_table *table, uint32_t stack_hash,
                                  const struct profile_row *row)
{
    if (table->size == table->capacity) {
        table->capacity = MAX(2 * table->capacity, INITIAL_CAPACITY);
        table->entries = g_renew(struct row_entry, table->entries, table->capacity);
        rebuild_index(table);
    }

    uint32_t *slot = find_slot(table, stack_hash, row);
    if (!*slot) {
        table->entries[table->size] = (struct row_entry){{.stack = row->stack,
                                                          .is_estimate = row->is_estimate,
                                                          .labels = labels_ref(row->labels)},
                                                         stack_hash};
        *slot = ++table->size;
    }

    struct profile_row *sum = &table->entries[*slot - 1].row;
    sum->count += row->count;
    sum->weight += row->weight;
    sum->observations += row->observations;
    return sum;
}

struct profile_row *row_table_next(const struct row_table *table, uint32_t stack_hash,
                                   const struct labels *labels, uint32_t *probes)
{
    for (uint32_t link; table->size && (link = *slot_at(table, stack_hash, labels, (*probes)++));) {
        struct row_entry *entry = &table->entries[link - 1];

        if (entry->stack_hash == stack_hash && entry->row.labels == labels)
            return &entry->row;
    }
    return NULL;
}

// These two work in place: no row moves to a later place than it had.
void row_table_relabel(struct row_table *table, GHashTable *replacements)
{
    const uint32_t size = table->size;

    clear_index(table);
    table->size = 0;
    for (uint32_t i = 0; i < size; i++) {
        struct row_entry entry = table->entries[i];
        g_autoptr(const_labels) old = entry.row.labels;

        entry.row.labels = g_hash_table_lookup(replacements, old);
        row_table_add(table, entry.stack_hash, &entry.row);
    }
}

void row_table_restack(struct row_table *table, const uint32_t *ids)
{
    const uint32_t size = table->size;

    clear_index(table);
    table->size = 0;
    for (uint32_t i = 0; i < size; i++) {
        struct profile_row row = table->entries[i].row;

        row.stack = ids[row.stack];
        if (row.stack)
            row_table_add(table, row.stack, &row);
        labels_unref(row.labels);
    }
}

uint32_t *row_table_order(const struct row_table *table, const uint32_t *places,
                          uint32_t place_count)
{
    g_autofree uint32_t *starts = g_new0(uint32_t, (size_t)place_count + 1);
    uint32_t *order = g_new0(uint32_t, (size_t)table->size + 1);

    for (uint32_t i = 0; i < table->size; i++)
        starts[places[table->entries[i].row.stack] + 1]++;
    for (uint32_t place = 1; place < place_count; place++)
        starts[place] += starts[place - 1];
    for (uint32_t i = 0; i < table->size; i++)
        order[starts[places[table->entries[i].row.stack]]++] = i;
    return order;
}

void row_table_rehash(struct row_table *table, const uint32_t *hashes)
{
    for (uint32_t i = 0; i < table->size; i++)
        table->entries[i].stack_hash = hashes[table->entries[i].row.stack];
    rebuild_index(table);
}

size_t row_table_memory(const struct row_table *table)
{
    return table->size * sizeof(*table->entries) + index_size(table);
}
