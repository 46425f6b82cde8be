// The moments at which a service went from one version to another.
#pragma once

#include "profile/version_log.h"

// It borrows from the log.
struct deploy {
    int64_t time_ms;
    const struct labels *labels; // of the version that it went to
    const char *previous;
};

// An array of them, oldest first. The log must be tidy, and reach to `now_ms`.
GArray *deploys_find(const struct version_log *log, int64_t now_ms);
