// Tells paths apart by their ends: `run.rb`, `tasks/run.rb`, `shop/tasks/run.rb`.
#pragma once

#include <glib.h>

// The table borrows the paths, and so do the results.
GHashTable *path_ends_new(void);
void path_ends_add(GHashTable *ends, const char *path);
// The path that ends so; NULL if none does, or several.
const char *path_ends_owner(GHashTable *ends, const char *end);
// The shortest end of at least so many parts that no other path has; else the whole.
const char *path_ends_shortest(GHashTable *ends, const char *path, unsigned parts);
// The end that is one part longer than `end`, which may be NULL for none. NULL after the whole.
const char *path_end_before(const char *path, const char *end);
