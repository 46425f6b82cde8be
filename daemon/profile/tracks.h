// A profile by thread: in time order if it kept its timeline, else row by row.
#pragma once

#include "profile/profile.h"

struct track {
    const char *thread; // these three are borrowed labels, and may be NULL
    const char *process;
    const char *pid;
    uint32_t tid; // 0 if unknown
    bool is_base;
    int64_t weight; // like the events', not negated in the base
    int64_t length; // the same without signs
    const struct profile *profile;
    const GArray *timeline; // NULL if each event is a whole row
    GArray *indexes;        // of uint32_t: its events' places in the timeline, or else its rows
};

// Whether `tid` is the kernel's, and so fit to show.
bool track_has_real_tid(const struct track *track);
// A new string. It names the process too, to tell the track from all others.
char *track_name(const struct track *track);
size_t track_event_count(const struct track *track);
// With no timeline, its time is 0.
struct profile_event track_event(const struct track *track, size_t index);

// An array that owns its `struct track`s, the heaviest first.
GPtrArray *tracks_by_time(const struct profile *profile);
// The same without the timeline, so that a thread is its labels alone.
GPtrArray *tracks_by_row(const struct profile *profile);
