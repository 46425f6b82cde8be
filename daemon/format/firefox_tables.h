// The functions, frames, stacks and strings of one thread in the Firefox Profiler's processed
// format. Each of its tables is an object of columns.
#pragma once

#include "base/sink.h"
#include "profile/tracks.h"

struct firefox_tables;

// They serve for each of the profile's threads in turn.
struct firefox_tables *firefox_tables_new(const struct profile *profile);
void firefox_tables_free(struct firefox_tables *tables);

// Starts anew, with the stacks of this track.
void firefox_tables_fill(struct firefox_tables *tables, const struct track *track);
// About how long their text is.
size_t firefox_tables_text_size(const struct firefox_tables *tables);
// The index of one of those stacks. Its category is its leaf's enum code_origin.
uint32_t firefox_stack(const struct firefox_tables *tables, uint32_t stack);
// The index of a string, which is added if it is new, and must outlive the tables.
uint32_t firefox_string(struct firefox_tables *tables, const char *text);
// As members of the thread's object, each after a comma.
void firefox_tables_write(struct firefox_tables *tables, struct sink *sink);

// These write a table: its start, then each column's name before its cells, then its end.
void firefox_table_start(struct sink *sink, const char *name);
void firefox_column_start(struct sink *sink, const char *name);
void firefox_column_end(struct sink *sink);
void firefox_table_end(struct sink *sink, size_t length);

typedef struct firefox_tables firefox_tables_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(firefox_tables_t, firefox_tables_free)
