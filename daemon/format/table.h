// What the text reports share: the heading, and rows of amounts before a name and a place.
#pragma once

#include "base/sink.h"
#include "profile/ranking.h"

#define TABLE_AMOUNTS_WIDTH 40 // at least
// A terminal needs so many columns for all of the amounts, and for both a name and a place.
#define TABLE_WIDE   120
#define TABLE_NARROW 60

typedef struct table {
    const struct profile *profile;
    struct sink *sink;
    unsigned columns;      // that no line may pass; 0 if any may
    GHashTable *path_ends; // NULL if paths are whole
    unsigned lines;        // written so far
} table_t;

// From then on a path has only the end that tells it from the profile's others.
void table_shorten_paths(struct table *table);
void table_clear(struct table *table);

// Text that may come from anywhere, as a line, or as several if it is too wide.
void table_write_text(struct table *table, const char *text);
// Lines that say what the profile is of, with its comments.
void table_write_heading(struct table *table);

// A row begins with one of these two, which return its width so far. Shares are of `sum`.
size_t table_append_titles(const struct table *table);
size_t table_append_amounts(const struct table *table, const struct amounts *self,
                            const struct amounts *total, const struct amounts *sum);
// It ends with this. A place follows a name of up to `name_width` in a column. If they do not fit,
// they lose their starts.
void table_end_row(struct table *table, size_t used, const struct rank *rank, size_t name_width);

// The titles and the first `limit` ranks.
void table_write_ranking(struct table *table, const struct ranking *ranking, enum ranking_key key,
                         guint limit);
// The same with only self amounts, under a title, and with the place first.
void table_write_parts(struct table *table, const struct ranking *ranking, const char *title,
                       guint limit);

// Appends `file:line`, or as much as there is.
void table_append_place(GString *text, const char *file, int32_t line);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(table_t, table_clear)
