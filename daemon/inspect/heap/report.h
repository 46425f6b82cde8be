// A reading as text for people: the largest holders, the largest classes, and all the memory.
#pragma once

#include "inspect/heap/heap.h"

// `title` says whose it is. With a duration, it is of growth.
void heap_report_write(const struct heap_reading *reading, const char *title, struct sink *sink);
// A new line with the accounts, for the formats that have only comments.
char *heap_report_accounts(const struct heap_reading *reading);
