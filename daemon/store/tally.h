// The sum of any number of parts, in bounded memory.
//
// Labels that say where the work ran go first, since each multiplies the rows. They go from the
// rows that it has as well as from those to come. If the stacks alone are too many, it thins them.
#pragma once

#include "store/part.h"

struct tally_limits {
    uint32_t nodes;
    uint32_t rows;
    uint32_t thinned_rows; // in place of that, once there is no exact sum left to keep
    uint32_t label_sets;   // past these, any label goes
    uint32_t text;         // bytes of frames and their names
    // For the nodes and rows together, with what each will take when it is written.
    int64_t bytes;
    uint32_t bytes_to_write_node;
    uint32_t bytes_to_write_row;
};

struct tally_rules {
    struct tally_limits limits;
    enum label_level level; // to begin with
    // Past so many rows, labels go, but not beyond this level.
    uint32_t comfortable_rows;
    enum label_level needed_level;
    const struct label_filter *filter;      // may be NULL
    const struct label_filter *base_filter; // if set, the base's in place of that
    struct filter_miss *miss;               // may be NULL
    struct cancel cancel;
    bool is_never_refused; // for lack of memory
};

struct tally;

// Those of a profile, and less under a --max-memory below the default.
struct tally_limits tally_default_limits(void);

// A part that cannot be read gets its `fault` set, and may have added some rows. That is no
// failure. Failures are ERROR_CANCELLED, ERROR_NO_ROOM, and ERROR_UNSUPPORTED for a sum that
// would overflow.
struct tally *tally_make(const GPtrArray *parts, const struct tally_rules *rules, GError **error);
void tally_free(struct tally *tally);

enum label_level tally_level(const struct tally *tally);
// Also if a table that it read was.
bool tally_is_thinned(const struct tally *tally);
struct stack_tree *tally_stacks(const struct tally *tally);
const struct row_table *tally_rows(const struct tally *tally);
// Adds its stacks to that tree, which its rows refer to from then on.
void tally_move_stacks_to(struct tally *tally, struct stack_tree *stacks);
// Nothing but tally_free() may follow.
void tally_move_to(struct tally *tally, struct profile *profile);

typedef struct tally tally_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tally_t, tally_free)
