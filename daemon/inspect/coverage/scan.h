// One pass over a heap's pages, for what knows of methods and of calls to them.
#pragma once

#include "ruby/heap/reader.h"

// Flags of a method entry.
#define ENTRY_NOT_PUBLIC  (UINT64_C(1) << 17) // set in both other visibilities
#define ENTRY_IS_MIXED_IN (UINT64_C(1) << 19) // METHOD_ENTRY_COMPLEMENTED: for one class
#define ENTRY_WAS_CACHED  (UINT64_C(1) << 20) // METHOD_ENTRY_CACHED

struct scanned_entry {
    uint64_t address;
    uint64_t definition;
    uint64_t owner;
    uint64_t called_id;
    bool is_dead;
    bool is_public;
    bool is_mixed_in;
    bool was_cached;
};

// A class, a module, or the stand-in for a module in one chain of ancestors.
struct scanned_class {
    uint64_t address;
    uint64_t self; // the module that it stands for, or its own address
    uint64_t super;
    bool is_module;
    bool is_singleton;
    bool has_had_subclass; // of a module: it has been mixed in. True if that cannot be told
};

typedef struct code_scan {
    GArray *entries;
    GArray *classes;
    GHashTable *bodies;      // of instruction sequences, by their addresses
    GHashTable *call_caches; // a set of addresses
} code_scan_t;

// It must be cleared either way. It fails if it would take more than `memory_limit` bytes.
bool code_scan_take(struct code_scan *scan, struct heap_reader *reader, int64_t memory_limit,
                    GError **error);
void code_scan_clear(struct code_scan *scan);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(code_scan_t, code_scan_clear)
