// The last few finished profiles, so that one can be had again in any format. Safe on any thread.
#pragma once

#include "profile/profile.h"

#define KEPT_MAX_PROFILES 16
// Frames, rows and timeline events, of all profiles together. The newest stays whatever its size.
#define KEPT_MAX_ITEMS 1000000

struct kept_profiles;
struct kept_profile;

struct kept_profiles *kept_profiles_new(void);
// Nothing may be on loan.
void kept_profiles_free(struct kept_profiles *kept_profiles);

// Takes the profile, and drops the oldest ones past the limits. Returns its id, a new string.
char *kept_profiles_put(struct kept_profiles *kept_profiles, struct profile *profile);
// Waits until no other thread has it. NULL if there is none, or no longer.
struct kept_profile *kept_profiles_borrow(struct kept_profiles *kept_profiles, const char *id);
const struct profile *kept_profile_contents(const struct kept_profile *entry);
void kept_profile_return(struct kept_profile *entry);

typedef struct kept_profile kept_profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(kept_profile_t, kept_profile_return)
