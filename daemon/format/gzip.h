// Compresses a stream into one gzip member in memory.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <glib.h>

struct gzip;

struct gzip *gzip_new(void);
void gzip_write(struct gzip *gzip, const uint8_t *data, size_t size);
// Frees `gzip`.
GBytes *gzip_finish(struct gzip *gzip);
