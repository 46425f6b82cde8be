// A profile by thread: in time order if it kept its timeline, else row by row.
#pragma once

#include "profile/profile.h"

struct track {
    char *name;         // with its process, to tell it from all others
    const char *thread; // these three are borrowed labels, and may be NULL
    const char *process;
    const char *pid;
    uint32_t tid; // 0 if unknown
    bool is_base;
    int64_t weight; // like the events', not negated in the base
    int64_t length; // the same without signs
    GArray *events; // of struct profile_event; with no timeline, each starts as the last ends
};

// Whether `tid` is the kernel's, and so fit to show.
bool track_has_real_tid(const struct track *track);
// An array that owns its `struct track`s, the heaviest first.
GPtrArray *tracks_by_time(const struct profile *profile);
// The same without the timeline, so that a thread is its labels alone.
GPtrArray *tracks_by_row(const struct profile *profile);
