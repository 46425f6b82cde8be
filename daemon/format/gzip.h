// Writes gzip.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <glib.h>

struct gzip;

struct gzip *gzip_new(void);
void gzip_write(struct gzip *gzip, const uint8_t *data, size_t size);
// Moves the output so far to the end of `to`.
void gzip_take_output(struct gzip *gzip, GString *to);
// Frees `gzip`, and returns the output that was not taken.
GBytes *gzip_finish(struct gzip *gzip);

// Of a file from gzip_finish().
size_t gzip_expanded_size(GBytes *file);
