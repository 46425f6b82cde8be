// What is always on, over ten seconds between two of the wall clock's marks.
#pragma once

#include "profile/profile.h"

#define WINDOW_MS 10000

// What a window has besides its profiles. store/record_type.h says how each is kept.
enum record_kind {
    RECORD_FIGURES,       // struct figures
    RECORD_REQUESTS,      // struct request_log
    RECORD_SLOW_PROFILES, // likewise, with only its slow requests
    RECORD_VERSIONS,      // struct version_log
    RECORD_KIND_COUNT,
};

// By kind; NULL for those that are not on. Their times are whole milliseconds.
struct window {
    struct profile *profiles[PROFILE_TYPE_COUNT];
    int64_t clock_step_ms; // how far the wall clock was set meanwhile, if by a second or more
    void *records[RECORD_KIND_COUNT];
};
