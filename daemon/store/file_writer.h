// Makes a history file of version 2.
#pragma once

#include "profile/window.h"
#include "store/label_level.h"

struct file_rows {
    const struct row_table *rows;
    enum label_level level;
    bool is_thinned;
};

// Both tables account for all of the samples.
struct file_contents {
    const struct profile *facts; // only its header and comments are used
    const struct stack_tree *stacks;
    struct file_rows summary;
    struct file_rows detail; // with no rows if the summary has given up nothing that it would have
    void *records[RECORD_KIND_COUNT]; // NULL for those that it lacks
};

GBytes *file_writer_encode(const struct file_contents *contents);
