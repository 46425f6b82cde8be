// Makes one history file of parts.
//
// On a busy host, a row for every stack of every thread would not fit. So the file has a summary,
// with every stack and without the labels that multiply them, which answers most queries exactly.
// Beside it is a detail with all labels, for the queries that name a process. That one is thinned
// if it must be, which keeps each set of labels' total and adds no bias.
#pragma once

#include "store/part.h"

// NULL if it was cancelled, or if a part has a `fault`. `*is_whole` says whether nothing was given
// up that the parts had.
GBytes *merge_parts(const GPtrArray *parts, struct cancel cancel, bool *is_whole);
