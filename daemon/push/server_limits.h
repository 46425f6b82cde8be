// What Pyroscope takes unless it was configured otherwise.
#pragma once

#include <stdint.h>

#define PYROSCOPE_MAX_SAMPLES 16000
#define PYROSCOPE_MAX_DEPTH   1000 // beyond which it would drop the leaves
// Uncompressed. It takes profiles of 4 MiB, but none gets past the rate limit's burst of 2 MiB.
#define PYROSCOPE_MAX_SIZE         1500000
#define PYROSCOPE_BYTES_PER_SECOND 4000000
// It takes an hour; the rest allows for a slow request, and for clocks that differ.
#define PYROSCOPE_MAX_AGE_MS INT64_C(3500000)
// A tenant of version 1 has 5,000 series, and a set of labels takes one for each sample type.
#define PYROSCOPE_MAX_LABEL_SETS 2000
