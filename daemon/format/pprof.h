// Gzipped pprof, in the form that `go tool pprof`, Parca and Pyroscope all accept.
#pragma once

#include "format/format.h"

GBytes *pprof_encode(const struct profile *profile, enum audience audience);
