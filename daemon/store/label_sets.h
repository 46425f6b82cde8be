// Sets of labels, as the messages of a history file hold them.
#pragma once

#include <stdbool.h>

#include "profile/labels.h"
#include "store/file_layout.h"

// The result borrows the sets' texts. All else that it points at is added to `memory`.
History__LabelSets label_sets_encode(const GPtrArray *sets, GPtrArray *memory);
bool label_sets_are_sound(const History__LabelSets *sets);
// For those that reach JSON as they are.
bool label_sets_are_utf8(const History__LabelSets *sets);

#define LABEL_SETS_MAX_SIZE 64

// Goes through sound sets. It starts with only `sets` set.
struct label_sets_cursor {
    const History__LabelSets *sets;
    size_t set;
    size_t label;
    struct label items[LABEL_SETS_MAX_SIZE];
};

// The next set, which is not interned, and lasts until the next call.
struct labels label_sets_next(struct label_sets_cursor *cursor);
