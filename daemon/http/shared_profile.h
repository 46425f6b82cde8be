// A finished profile with its claim on memory, which any number of replies may read at once.
#pragma once

#include "base/memory_budget.h"
#include "profile/profile.h"

typedef struct shared_profile {
    struct profile *profile;
    struct memory_claim claim;
    gatomicrefcount references;
} shared_profile_t;

// Takes the profile, and its part of `claim`.
struct shared_profile *shared_profile_new(struct profile *profile, struct memory_claim *claim);
struct shared_profile *shared_profile_ref(struct shared_profile *shared);
void shared_profile_unref(struct shared_profile *shared);
bool shared_profile_has_one_owner(struct shared_profile *shared);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(shared_profile_t, shared_profile_unref)
