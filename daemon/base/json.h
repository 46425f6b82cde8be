// What all our JSON shares.
#pragma once

#include <glib.h>
#include <jansson.h>

// Frees `root`, and returns it as a text in ASCII, which cannot steer a terminal. `flags` are
// jansson's.
GBytes *json_finish(json_t *root, size_t flags);
