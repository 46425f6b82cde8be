// Objects by class alone, in one read of the pages and with next to no memory.
#pragma once

#include "inspect/heap/heap.h"
#include "ruby/heap/reader.h"

// Adds to the reading's profile and accounts.
bool census_take(struct heap_reader *reader, struct heap_reading *reading, GError **error);
