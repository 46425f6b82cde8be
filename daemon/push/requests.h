// A profile as requests that Pyroscope takes with its default limits: one service in each.
#pragma once

#include "profile/profile.h"

// Appends a GBytes for each. `extra` become labels of every series, and win over ours.
void push_requests_make(const struct profile *profile, const struct labels *extra,
                        GPtrArray *requests);
