// Where each type of object keeps what it owns. Sizes and references both go by this.
#pragma once

#include "ruby/heap/tables.h"

#define MAX_BODY_WORDS 45

struct value_run {
    uint64_t address;
    const uint64_t *copied; // set if they lie in the slot
    uint64_t count;
};

// The object whose buffer a string or an array shares, or 0.
uint64_t ruby_shared_root(const struct heap_reader *reader, const struct heap_slot *slot);
struct value_run ruby_array_elements(const struct heap_reader *reader,
                                     const struct heap_slot *slot);

// A hash has either a table, or a few keys and values in turn.
bool ruby_hash_table(struct heap_reader *reader, const struct heap_slot *slot,
                     struct ruby_table *table);
// Gives both kinds' entries.
void ruby_hash_each(struct heap_reader *reader, const struct heap_slot *slot, table_entry_fn *take,
                    void *data);
uint64_t ruby_hash_default(const struct heap_reader *reader, const struct heap_slot *slot);

// The parts of an instruction sequence.
struct iseq_parts {
    uint64_t words[MAX_BODY_WORDS]; // its body
    struct value_run code;
    struct value_run locals; // their IDs
    struct value_run caches;
    struct value_run calls;
    uint64_t catches;
    uint32_t line_count;
};

bool ruby_iseq_parts(struct heap_reader *reader, uint64_t body, struct iseq_parts *parts);

// An object that wraps a C structure.
struct data_object {
    uint64_t type;    // its rb_data_type_t, or 0
    uint64_t address; // of the structure
    uint32_t embedded_words;
    bool has_marker; // an untyped one's function for the collector
};

struct data_object ruby_data_object(const struct heap_reader *reader, const struct heap_slot *slot);
