// The targets, described for other threads.
#pragma once

#include "sampler/targets.h"

// See sampler_list_processes().
GPtrArray *reports_make(const struct targets *targets);
