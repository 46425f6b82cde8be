// The last few finished profiles, so that one can be had again in any format. Safe on any thread.
#pragma once

#include "http/shared_profile.h"

#define KEPT_MAX_PROFILES 16
// Frames, rows and timeline events, of all profiles together. The newest may have more.
#define KEPT_MAX_ITEMS 1000000

struct kept_profiles;

struct kept_profiles *kept_profiles_new(void);
void kept_profiles_free(struct kept_profiles *kept_profiles);

// Drops the oldest ones past the limits. Returns its id, a new string.
char *kept_profiles_put(struct kept_profiles *kept_profiles, struct shared_profile *shared);
// A new reference. NULL if there is none, or no longer.
struct shared_profile *kept_profiles_find(struct kept_profiles *kept_profiles, const char *id);
// Drops the oldest that no reply is reading. False if there is none.
bool kept_profiles_drop_unused(struct kept_profiles *kept_profiles);
