// The row of summary-by-gem that each function belongs to.
#pragma once

#include "profile/profile.h"

struct gem_names;

// The profile must outlive it.
struct gem_names *gem_names_new(const struct profile *profile);
void gem_names_free(struct gem_names *names);
// "rack", "(app)". The frame of a `require` belongs to what it loads. The result lasts as `names`
// does.
const char *gem_names_find(struct gem_names *names, const struct function *function);
