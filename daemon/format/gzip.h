// gzip, in memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <glib.h>

struct gzip;

// A `note`, of under 64 KB, goes in an extra field of the header. NULL for none.
struct gzip *gzip_new(GBytes *note);
void gzip_write(struct gzip *gzip, const uint8_t *data, size_t size);
// Moves the output so far to the end of `to`.
void gzip_take_output(struct gzip *gzip, GString *to);
// Frees `gzip`, and returns the output that was not taken.
GBytes *gzip_finish(struct gzip *gzip);

bool gzip_is_one(GBytes *file);
// All its members. Errors say what is wrong with it, as in "it is cut short".
GBytes *gzip_expand(GBytes *file, size_t limit, GError **error);

// These take a file from gzip_finish().
size_t gzip_expanded_size(GBytes *file);
// The note that gzip_new() was given; NULL if the start of a file has none.
GBytes *gzip_note(GBytes *file_start);
