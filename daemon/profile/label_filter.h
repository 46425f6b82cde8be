// Selects samples by their labels: the values of one key are alternatives, and every key must
// match.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "profile/labels.h"

struct label_filter;

struct label_condition {
    char *key;
    GHashTable *values; // a set
};

// A new filter matches everything.
struct label_filter *label_filter_new(void);
void label_filter_free(struct label_filter *filter);

void label_filter_add(struct label_filter *filter, const char *key, const char *value);
// Once there is such a set, labels must also have all that one of these sets has.
void label_filter_add_alternative(struct label_filter *filter, const struct labels *labels);
// A new filter with the conditions on the keys that are wanted, and all the alternatives. `filter`
// may be NULL.
struct label_filter *label_filter_select(const struct label_filter *filter,
                                         bool (*is_wanted)(const char *key));
// NULL if it has none on that key. `filter` may be NULL.
const struct label_condition *label_filter_find(const struct label_filter *filter, const char *key);
size_t label_filter_count(const struct label_filter *filter);
const struct label_condition *label_filter_condition(const struct label_filter *filter,
                                                     size_t index);
bool label_filter_matches(const struct label_filter *filter, const struct labels *labels);
// Whether a process with these labels can have samples that match.
bool label_filter_admits(const struct label_filter *filter, const struct labels *process);

typedef struct label_filter label_filter_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(label_filter_t, label_filter_free)
