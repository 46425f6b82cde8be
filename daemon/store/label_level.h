// The order in which labels are given up. History files hold these numbers.
#pragma once

#include <stdbool.h>

#include "profile/label_filter.h"

// Each lacks all that those before it lack.
enum label_level {
    LABELS_ALL = 0,
    LABELS_NO_THREAD = 1,
    LABELS_NO_PROCESS = 2,
    LABELS_NO_INSTANCE = 3, // what is left says what the work was, and not where it ran
    LABELS_ONLY_SERVICE = 4,
    LABELS_NONE = 5,
};

// A new reference. `labels` need not be interned.
const struct labels *label_level_apply(enum label_level level, const struct labels *labels);
// The last level, up to LABELS_NO_INSTANCE, that has every key of the filter. It may be NULL.
enum label_level label_level_for(const struct label_filter *filter);
// "the label thread", for any level but LABELS_ALL.
const char *label_level_describe(enum label_level level);
