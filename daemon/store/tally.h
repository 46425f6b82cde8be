// Adds up rows within limits. It gives up labels as it must, from the rows that it has as well as
// from those to come, so the result does not depend on their order.
#pragma once

#include "base/memory_budget.h"
#include "store/part.h"
#include "store/stack_weights.h"

struct tally_limits {
    uint32_t nodes;
    uint32_t rows;
    uint32_t label_sets; // past these, any label goes
    uint32_t text;       // bytes of frames and their names
};

struct tally_rules {
    struct tally_limits limits;
    enum label_level level; // to begin with
    // Past so many rows, labels go too, but not beyond this level.
    uint32_t comfortable_rows;
    enum label_level needed_level;
    const struct label_filter *filter; // may be NULL
    struct filter_miss *miss;          // may be NULL
    struct cancel cancel;
    bool is_never_refused; // for lack of memory

    // With these, a stack ends in FRAME_TRUNCATED where less than `least_weight` went further.
    struct stack_weights *weights;
    float least_weight;
    // If not 0, lighter rows with the same labels are pooled up to this weight. One of them, drawn
    // by weight, gets the pool's amounts as an estimate.
    int64_t pool_weight;
};

struct tally;

// With `stacks`, it borrows that tree, which has been through the same rules, rather than make one.
struct tally *tally_new(const struct tally_rules *rules, struct stack_tree *stacks);
void tally_free(struct tally *tally);

// A part that cannot be read gets its `fault` set, and may have added some rows. That is no
// failure. Failures are ERROR_CANCELLED and ERROR_NO_ROOM, which may be for a limit.
bool tally_add(struct tally *tally, const GPtrArray *parts, GError **error);
bool tally_has_met_limit(const struct tally *tally);

enum label_level tally_level(const struct tally *tally);
struct stack_tree *tally_stacks(const struct tally *tally);
const struct row_table *tally_rows(const struct tally *tally);
// The sum of the weights without their signs.
double tally_weight(const struct tally *tally);
// Nothing but tally_free() may follow.
void tally_move_to(struct tally *tally, struct profile *profile);

typedef struct tally tally_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tally_t, tally_free)
