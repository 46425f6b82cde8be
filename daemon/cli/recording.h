// Takes `record`'s one profile: decides when it ends, and keeps the user informed meanwhile.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/session/session.h"
#include "profile/profile.h"

struct recording_options {
    const struct profile_type *type;
    int64_t duration_ns; // or CAPTURE_UNLIMITED
    bool keeps_timeline;
    bool wants_native;
    bool is_silent;
};

// Releases the session's command, and records until the duration is over, a signal asks us to stop,
// or nothing is left to profile. Says why if the profile is empty, and fails if no Ruby could give
// its type.
struct profile *recording_run(struct session *session, const struct recording_options *options,
                              GError **error);
