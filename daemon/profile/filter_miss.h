// Explains an empty result: which of a filter's values no sample had, and which there were instead.
#pragma once

#include "profile/label_filter.h"
#include "profile/profile.h"

struct filter_miss;

// The filter must outlive it.
struct filter_miss *filter_miss_new(const struct label_filter *filter);
void filter_miss_free(struct filter_miss *miss);

// These take what the filter had to choose from.
void filter_miss_add(struct filter_miss *miss, const struct labels *labels);
void filter_miss_add_profile(struct filter_miss *miss, const struct profile *profile);
// A new line of text, or NULL if something matched or the filter has no conditions.
char *filter_miss_explain(const struct filter_miss *miss);

typedef struct filter_miss filter_miss_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(filter_miss_t, filter_miss_free)
