// What the text reports share: the heading, and the columns of amounts before each row's name.
#pragma once

#include "base/sink.h"
#include "profile/ranking.h"

#define TABLE_AMOUNTS_WIDTH 40 // at least

// Lines that say what the profile is of, with its comments.
void table_append_heading(GString *text, const struct profile *profile);
void table_append_titles(GString *text, const struct profile *profile);
// Shares are of `sum`.
void table_append_amounts(GString *text, const struct profile *profile, const struct amounts *self,
                          const struct amounts *total, const struct amounts *sum);
// Appends `file:line`, or as much as there is.
void table_append_place(GString *text, const char *file, int32_t line);
// The titles and the first `limit` ranks.
void table_write_ranking(struct sink *sink, const struct profile *profile,
                         const struct ranking *ranking, enum ranking_key key, guint limit);
