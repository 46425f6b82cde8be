// A process whose source is sampling has estimates but no single events, so it cannot be traced.
// Safe on any thread but the sampler's.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "sampler/sampler.h"

struct trace_sources;

struct trace_sources *trace_sources_new(struct sampler *sampler, enum profile_kind type);
void trace_sources_free(struct trace_sources *sources);

// Looks at the processes that run now.
void trace_sources_survey(struct trace_sources *sources);
bool trace_sources_admit(struct trace_sources *sources, pid_t pid);
// A new string that names a process which is left out, or NULL. `*is_total` says if all so far are.
char *trace_sources_refusal(struct trace_sources *sources, bool *is_total);

typedef struct trace_sources trace_sources_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(trace_sources_t, trace_sources_free)
