// Reads collapsed stacks: ours, rbspy's, stackprof's and flamegraph.pl's. They are untrusted.
#pragma once

#include "format/pprof_reader.h"

// Whether it is text, which no pprof file is.
bool collapsed_recognises(GBytes *file);
// As pprof_read(). Lines with two numbers make a comparison.
bool collapsed_read(GBytes *file, const struct pprof_reading *reading, struct profile **profile,
                    GError **error);
