// Collapsed stacks, as flamegraph.pl reads them: "root;caller;leaf 12", a line for each stack.
#pragma once

#include "format/format.h"

GBytes *collapsed_encode(const struct profile *profile, enum audience audience);
