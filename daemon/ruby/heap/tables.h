// Ruby's own hash tables: st_table, the set_table of 4.0, and rb_id_table. A header that does not
// hold together is no table, which also rejects one that was read while it was being rebuilt.
#pragma once

#include "ruby/heap/reader.h"

#define HASH_TABLE_WORDS 7
#define SET_TABLE_WORDS  6

struct ruby_table {
    uint64_t address;
    uint64_t entries; // the first that may be in use
    uint64_t count;   // from there on, with the deleted ones
    uint64_t bytes;   // of all but the header
    uint32_t entry_words;
    bool is_by_id;
};

// The key of an rb_id_table is an ID without its scope, and a set's entries have no value.
typedef void table_entry_fn(uint64_t key, uint64_t value, void *data);

bool hash_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table);
// From a header that lies in a slot, and so has been copied.
bool hash_table_parse(const struct heap_reader *reader, uint64_t address,
                      const uint64_t words[HASH_TABLE_WORDS], struct ruby_table *table);
bool set_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table);
bool id_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table);
// Of either kind. Some tables by name have changed from one to the other, even in a patch release.
bool named_table_read(struct heap_reader *reader, uint64_t address, struct ruby_table *table);

// If a large one is rebuilt meanwhile, it starts again, so an entry may come more than once.
void ruby_table_each(struct heap_reader *reader, const struct ruby_table *table,
                     table_entry_fn *take, void *data);
