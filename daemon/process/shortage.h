// Failures that say nothing of what was being read: we lacked descriptors or memory, its budget of
// time was spent (EDQUOT), or it is stalled (ETIMEDOUT). Each thread keeps count, so that work made
// of many reads is checked once.
#pragma once

#include <stdbool.h>

// Returns whether `errno_value` is such a failure.
bool shortage_note(int errno_value);
unsigned shortage_mark(void);
// The errno of this thread's latest since it took the mark, or 0.
int shortage_since(unsigned mark);
