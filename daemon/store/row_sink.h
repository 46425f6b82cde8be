// How rows are handed on, whether they come from a file of either version or from memory.
//
// Neighbouring rows share most of their stacks. So a stack comes as a change to the one before, and
// a deep one costs no more than a shallow one.
#pragma once

#include "profile/filter_miss.h"
#include "profile/profile.h"

#define STACK_PATH_MAX_DEPTH 4096
#define ROW_UNWANTED         UINT32_MAX

struct stack_path {
    uint32_t depth;
    uint32_t unchanged;                                   // frames since the row before
    const struct frame *frames[STACK_PATH_MAX_DEPTH + 1]; // from the root, which is at 1
};

struct row_sink {
    const struct label_filter *filter; // may be NULL
    struct filter_miss *miss;          // if set, is shown all sets of labels
    // Its own number for a set that the filter took. `labels` need not be interned.
    uint32_t (*group_of)(void *data, const struct labels *labels);
    // Only the amounts of `row` are set. The frames last until all rows have been handed on.
    bool (*take)(void *data, const struct stack_path *path, uint32_t group,
                 const struct profile_row *row, GError **error);
    void *data;
};

// Makes the path `frame` on top of its first `depth - 1` frames.
static inline void stack_path_enter(struct stack_path *path, uint32_t depth,
                                    const struct frame *frame)
{
    path->frames[depth] = frame;
    path->depth = depth;
    path->unchanged = MIN(path->unchanged, depth - 1);
}

static inline uint32_t row_sink_group(const struct row_sink *sink, const struct labels *labels)
{
    if (sink->miss)
        filter_miss_add(sink->miss, labels);
    return !sink->filter || label_filter_matches(sink->filter, labels)
               ? sink->group_of(sink->data, labels)
               : ROW_UNWANTED;
}

static inline bool row_sink_take(const struct row_sink *sink, struct stack_path *path,
                                 uint32_t group, const struct profile_row *row, GError **error)
{
    if (group == ROW_UNWANTED)
        return true;

    const bool is_taken = sink->take(sink->data, path, group, row, error);
    path->unchanged = path->depth;
    return is_taken;
}
