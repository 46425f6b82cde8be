// A tree of stacks, as the messages of a history file hold it.
#pragma once

#include "profile/stack_tree.h"
#include "store/file_layout.h"

// `places` are the tree's own. The result borrows its texts. All else is added to `memory`.
History__Stacks stack_section_encode(const struct stack_tree *tree, const uint32_t *places,
                                     GPtrArray *memory);
bool stack_section_is_sound(const History__Stacks *stacks);
// These two take a sound one.
bool stack_section_names_fit(const History__Stacks *stacks);
GPtrArray *stack_section_frames(const History__Stacks *stacks);
