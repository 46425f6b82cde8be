// The targets, described for other threads.
#pragma once

#include "sampler/targets.h"

// See sampler_list_processes().
GPtrArray *reports_make(const struct targets *targets);
// See sampler_list_heaps().
GPtrArray *reports_make_brief(const struct targets *targets);
