// Instance variables, a class's variables and a Struct's members, with their names.
#pragma once

#include "ruby/heap/tables.h"

struct ruby_variables;

// Where an object has its values.
struct variable_store {
    uint64_t address;       // of the first, or of the table
    const uint64_t *copied; // set if they lie in the slot
    uint64_t count;
    uint64_t bytes; // outside the slot
    bool is_table;
};

// Of a plain object, or of the internal one that 4.0 keeps others' in.
bool ruby_variable_store(struct heap_reader *reader, const struct heap_slot *slot,
                         struct variable_store *store);

// It remembers the names by shape or class.
struct ruby_variables *ruby_variables_new(struct heap_reader *reader);
void ruby_variables_free(struct ruby_variables *variables);

// Gives each one's ID, which is 0 if unknown, and its value. Where 4.0 keeps them in an internal
// object, it gives only that, with no ID.
void ruby_variables_each(struct ruby_variables *variables, const struct heap_slot *slot,
                         table_entry_fn *take, void *data);
void ruby_members_each(struct ruby_variables *variables, const struct heap_slot *slot,
                       table_entry_fn *take, void *data);
// Of a slot's class, from its extension if that is apart.
uint64_t ruby_class_field(struct heap_reader *reader, const struct heap_slot *slot, uint8_t offset);
// Reads a whole slot, for an object whose page was not copied.
bool heap_slot_read(struct heap_reader *reader, uint64_t address,
                    uint64_t words[HEAP_MAX_SLOT_WORDS], struct heap_slot *slot);
