#include "http/shared_profile.h"

struct shared_profile *shared_profile_new(struct profile *profile, struct memory_claim *claim)
{
    struct shared_profile *shared = g_new(struct shared_profile, 1);

    shared->profile = profile;
    shared->claim = memory_claim_split(claim, (int64_t)profile_memory(profile));
    g_atomic_ref_count_init(&shared->references);
    return shared;
}

struct shared_profile *shared_profile_ref(struct shared_profile *shared)
{
    g_atomic_ref_count_inc(&shared->references);
    return shared;
}

void shared_profile_unref(struct shared_profile *shared)
{
    if (!g_atomic_ref_count_dec(&shared->references))
        return;
    profile_free(shared->profile);
    memory_claim_clear(&shared->claim);
    g_free(shared);
}

bool shared_profile_has_one_owner(struct shared_profile *shared)
{
    return g_atomic_ref_count_compare(&shared->references, 1);
}
