// Tells a thread that only waits for work from one whose work waits.
#pragma once

#include "profile/profile.h"

// A new array, by row. NULL if no row is such a wait, or if all are: then they are all there is
// to show.
bool *idle_find_rows(const struct profile *profile);
