// Amounts by stack and labels. The caller gives each stack's hash, and the same one every time.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/labels.h"

// The sum of the samples with one stack and one set of labels. Estimates have rows of their own.
struct profile_row {
    uint32_t stack;
    bool is_estimate;
    const struct labels *labels;
    int64_t count;
    int64_t weight;
    int64_t observations; // 0 unless it is an estimate; never negated
};

struct row_entry {
    struct profile_row row;
    uint32_t stack_hash;
};

// It starts as {0}. Its entries are in the order in which they came, and move when it grows.
typedef struct row_table {
    struct row_entry *entries;
    uint32_t size;
    uint32_t capacity; // a power of two
    uint32_t *index;   // 2 * capacity slots, each an entry's index + 1; 0 marks a free one
} row_table_t;

void row_table_clear(struct row_table *table);
struct row_table row_table_copy(const struct row_table *table);

// Adds the amounts of `row` to those of its like, which it returns.
struct profile_row *row_table_add(struct row_table *table, uint32_t stack_hash,
                                  const struct profile_row *row);
// Each row with these labels whose stack has this hash, then NULL. `*probes` starts as 0.
struct profile_row *row_table_next(const struct row_table *table, uint32_t stack_hash,
                                   const struct labels *labels, uint32_t *probes);
// Gives each row the labels that `replacements` has for its own, and joins those that become alike.
void row_table_relabel(struct row_table *table, GHashTable *replacements);
// Gives each row the stack that `ids` has for its own, also as its hash, and joins those that
// become alike. One whose stack becomes 0 is removed.
void row_table_restack(struct row_table *table, const uint32_t *ids);
// `hashes` has the new ones, by stack.
void row_table_rehash(struct row_table *table, const uint32_t *hashes);

// A new array of the rows' indexes, sorted by what `places` has for their stacks.
uint32_t *row_table_order(const struct row_table *table, const uint32_t *places,
                          uint32_t place_count);
size_t row_table_memory(const struct row_table *table);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(row_table_t, row_table_clear)
