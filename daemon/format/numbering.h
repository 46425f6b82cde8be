// Numbers items from 0 in the order in which they are first met, for formats that list each once
// and refer to it by its place.
#pragma once

#include <stdint.h>

#include <glib.h>

typedef struct numbering {
    GPtrArray *items; // borrowed
    GHashTable *places;
} numbering_t;

struct numbering numbering_of_pointers(void);
struct numbering numbering_of_strings(void);
void numbering_clear(struct numbering *numbering);
// The item's place, at the end if it is new.
uint32_t numbering_place(const struct numbering *numbering, const void *item);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(numbering_t, numbering_clear)
