// What all our JSON shares.
#pragma once

#include <glib.h>
#include <jansson.h>

#include "base/sink.h"

// Frees `root`, and returns it as a text in ASCII, which cannot steer a terminal. `flags` are
// jansson's.
GBytes *json_finish(json_t *root, size_t flags);

// A long array is written an item at a time, since jansson would hold an object for each number.
// This writes one value as json_finish() does, and frees it.
void json_write(struct sink *sink, json_t *value, size_t flags);
// Comes before each item. False once the sink has failed.
bool json_start_item(struct sink *sink, size_t index);
