// Reads a file piece by piece, expanding it if it is gzipped.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <glib.h>

struct gunzip;

struct gunzip *gunzip_new(GBytes *file);
void gunzip_free(struct gunzip *gunzip);

// What comes next, until the next call. `*size` is at least `wanted`, but at the end or a fault.
const uint8_t *gunzip_peek(struct gunzip *gunzip, size_t wanted, size_t *size);
// Of what was peeked at.
void gunzip_skip(struct gunzip *gunzip, size_t size);
// Fails if a fault was met, and says what is wrong with the file, as in "it is cut short".
bool gunzip_check(const struct gunzip *gunzip, GError **error);

// The data of the header's first extra field, if its id is "RL"; else NULL.
GBytes *gunzip_note(GBytes *file_start);

typedef struct gunzip gunzip_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(gunzip_t, gunzip_free)
