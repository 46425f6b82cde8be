// Makes one history file of parts.
//
// On a busy host, a row for every stack of every thread would not fit. So the file has a summary,
// without the labels that multiply them, which answers most queries exactly.
// Beside it is a detail with all labels, for the queries that name a process. Either is thinned if
// it must be.
#pragma once

#include "store/part.h"

// NULL if it was cancelled, if the sum would overflow, or if a part has a `fault`. `*is_whole` says
// whether nothing was given up that the parts had.
GBytes *merge_parts(const GPtrArray *parts, struct cancel cancel, bool *is_whole);
