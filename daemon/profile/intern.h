// A table of shared, reference-counted values, for frames and labels. Safe on any thread.
// GLib's interned GRefString would do for part of this, but it races in GLib 2.74.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <glib.h>

// Define one statically, with the four functions set.
struct intern_table {
    GHashFunc hash;
    GEqualFunc equal;
    void *(*copy)(const void *value); // a deep copy, in memory from intern_alloc()
    void (*clear)(void *value);       // releases what a copy refers to; may be NULL
    GMutex lock;
    GHashTable *values;
};

// Room for a value, with one reference.
void *intern_alloc(size_t size);
// A new reference to the table's one copy of `value`.
const void *intern_get(struct intern_table *table, const void *value);
size_t intern_count(struct intern_table *table);
const void *intern_ref(const void *value);
// NULL-safe.
void intern_unref(struct intern_table *table, const void *value);
