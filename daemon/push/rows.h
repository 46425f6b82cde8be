// Copies a profile's rows as Pyroscope can take them.
#pragma once

#include "profile/profile.h"

// Adds `row`, whose stack is one of `from`'s. A stack that is too deep loses its middle.
void push_row_copy(struct profile *to, const struct profile *from, const struct profile_row *row);
