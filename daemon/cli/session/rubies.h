// A summary of the Ruby processes in the sampler's scope.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "sampler/sampler.h"

struct rubies {
    unsigned profiling;
    unsigned starting;
    char *refusal; // why the first that cannot be profiled cannot; NULL if all can
};

struct rubies rubies_survey(struct sampler *sampler);
void rubies_clear(struct rubies *rubies);
// Fails unless one can be profiled. `pids`, an array of pid_t, names the scope in the message.
bool rubies_check(struct sampler *sampler, const GArray *pids, GError **error);

typedef struct rubies rubies_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rubies_t, rubies_clear)
