// Goes through rows depth first, so that a caller that many of them share is visited once.
#pragma once

#include "profile/profile.h"

// Indexes of a profile's rows.
struct row_list {
    const uint32_t *rows;
    size_t count;
};

enum stack_step_kind {
    STEP_ENTER, // a stack, which is one frame deeper than the last that was entered and not left
    STEP_ROW,   // a row of that stack
    STEP_LEAVE,
};

struct stack_step {
    enum stack_step_kind kind;
    uint32_t stack;
    const struct profile_row *row; // for STEP_ROW
};

struct stack_walk;

struct stack_walk *stack_walk_new(const struct profile *profile);
void stack_walk_free(struct stack_walk *walk);
// Of these rows or, with NULL, of all. A walk takes time only for the stacks that they reach, and
// another may start once it has ended.
void stack_walk_start(struct stack_walk *walk, const struct row_list *rows);
// False at the end.
bool stack_walk_next(struct stack_walk *walk, struct stack_step *step);

typedef struct stack_walk stack_walk_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stack_walk_t, stack_walk_free)
