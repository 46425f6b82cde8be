// One file of history, as its name describes it. docs/history.md has the layout.
//
// Windows are numbered as they are written. A merged file holds exactly the windows of its type
// from `first` to `last`, so the names alone say what contains what, whatever the clock did
// meanwhile.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/profile.h"

enum grain {
    GRAIN_10S,
    GRAIN_5M,
    GRAIN_1H,
    GRAIN_1D, // only for speed: its parts stay
    GRAIN_COUNT,
};

struct segment {
    enum profile_kind kind;
    enum grain grain;
    int64_t from_ms; // since the epoch
    int64_t to_ms;
    int64_t first;
    int64_t last;
    bool is_v1; // a pprof file in the directory of version 1

    int64_t bytes; // on disk
    bool is_damaged;
};

int64_t grain_ms(enum grain grain);

// Without numbers.
struct segment segment_of_window(const struct profile_header *window);

char *segment_name(const struct segment *segment);
// False unless segment_name() could have made it.
bool segment_parse(const char *name, struct segment *segment);
// Oldest first, and a file before those that it contains. The version does not count.
int segment_compare(const void *left, const void *right);
bool segment_contains(const struct segment *outer, const struct segment *inner);
