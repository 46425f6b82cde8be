// A profile's stacks without their lines, with the amounts at each node: what a flame graph shows.
#pragma once

#include "profile/profile.h"

// Sums of weights. `base` has the sign that it had before it became a comparison's base.
struct amounts {
    int64_t now;
    int64_t base;
    // The squares of their standard errors, which are 0 for exact amounts:
    double now_variance;
    double base_variance;
    // Parts of `now`:
    int64_t compiled;     // in a JIT's code
    int64_t not_compiled; // elsewhere, in a process that had one on
    int64_t without_jit;  // in a process that had none on
};

void amounts_add_row(struct amounts *amounts, const struct profile_row *row);
void amounts_add(struct amounts *amounts, const struct amounts *more);
// New strings, with only the digits that the samples support. A change that is a rise has a "+".
char *amounts_format_now(const struct amounts *amounts, const struct profile_type *type);
char *amounts_format_base(const struct amounts *amounts, const struct profile_type *type);
char *amounts_format_change(const struct amounts *amounts, const struct profile_type *type);
// Of `whole`, without the sign "%".
char *amounts_format_percent(const struct amounts *amounts, int64_t whole, int decimals);

// The root is node 0, and a parent comes before its children. A link is 0 if there is none.
struct method_node {
    const struct function *function; // borrowed from the profile; NULL in the root
    uint32_t parent;
    uint32_t depth;
    uint32_t first_child; // the heaviest; siblings follow by weight, then by name
    uint32_t next_sibling;
    // Most nodes only call one other. They share its total, which more than halves a tree's memory.
    const struct amounts *self;
    const struct amounts *total;
};

typedef struct method_tree {
    struct method_node *nodes;
    uint32_t count;
    struct amounts *amounts; // what the nodes point at
} method_tree_t;

struct method_tree method_tree_make(const struct profile *profile);
void method_tree_clear(struct method_tree *tree);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(method_tree_t, method_tree_clear)

// The node after `id` in depth-first order, or 0. Without `descends`, it skips those below `id`.
uint32_t method_tree_next(const struct method_node *nodes, uint32_t id, bool descends);

// For each of the profile's stacks, the function that stands for its leaf's method. Functions with
// one name in one source file are one method, since a deploy moves both directories and lines.
const struct function **methods_of_stacks(const struct profile *profile);
