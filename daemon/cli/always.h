// `serve --always`: subscriptions that keep chosen types' probes on for the daemon's life.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "sampler/sampler.h"

struct always_types {
    bool has[PROFILE_TYPE_COUNT];
};

struct always;

// Adds the types that are named in `lists`, which may be NULL. Fails with ERROR_USAGE.
bool always_parse(char *const *lists, struct always_types *types, GError **error);
// Warns of a type that none of the present Rubies gives. The sampler must outlive the result.
struct always *always_start(struct sampler *sampler, const struct always_types *types);
void always_stop(struct always *always);

typedef struct always always_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(always_t, always_stop)
