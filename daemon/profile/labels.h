// Immutable sets of string labels, interned: equal sets are one pointer. Safe on any thread.
#pragma once

#include <stddef.h>

#include <glib.h>

struct label {
    const char *key; // valid UTF-8, like `value`
    const char *value;
};

struct labels {
    size_t count;
    const struct label *items; // sorted by key
};

// Each returns a new reference. An item whose value is NULL or empty is left out.
const struct labels *labels_get(const struct label *items, size_t count);
// `base` with `key` set to `value`, or without `key` if `value` is NULL or empty.
const struct labels *labels_with(const struct labels *base, const char *key, const char *value);
// `base` with each of `more` that it lacks.
const struct labels *labels_joined(const struct labels *base, const struct labels *more);
// `base` without any of the NULL-terminated `keys`.
const struct labels *labels_without(const struct labels *base, const char *const *keys);
const struct labels *labels_ref(const struct labels *labels);

void labels_unref(const struct labels *labels);
// How many different sets there are, in the whole program.
size_t labels_in_use(void);
// NULL if the set has no such key.
const char *labels_find(const struct labels *labels, const char *key);

typedef const struct labels const_labels;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(const_labels, labels_unref)
