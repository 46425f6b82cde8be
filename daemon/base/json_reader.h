// Reads a JSON object with one long array, for whose items jansson would take ten times their text.
#pragma once

#include <stdbool.h>

#include <glib.h>
#include <jansson.h>

typedef void json_item_fn(const json_t *item, void *data);

// Hands each item of the array `key` to `take`. Returns the object with that array empty, or NULL
// if the text is not one JSON object.
json_t *json_read_items(GBytes *text, const char *key, json_item_fn *take, void *data);
