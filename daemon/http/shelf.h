// The last few finished profiles, so that one can be had again in any format. Safe on any thread.
#pragma once

#include "profile/profile.h"

#define SHELF_MAX_PROFILES 16
// Frames, rows and timeline events, of all profiles together. The newest stays whatever its size.
#define SHELF_MAX_ITEMS 1000000

struct shelf;
struct shelved;

struct shelf *shelf_new(void);
// Nothing may be on loan.
void shelf_free(struct shelf *shelf);

// Takes the profile, and drops the oldest ones past the limits. Returns its id, a new string.
char *shelf_put(struct shelf *shelf, struct profile *profile);
// Waits until no other thread has it. NULL if there is none, or no longer.
struct shelved *shelf_borrow(struct shelf *shelf, const char *id);
const struct profile *shelved_profile(const struct shelved *shelved);
void shelved_return(struct shelved *shelved);

typedef struct shelved shelved_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(shelved_t, shelved_return)
