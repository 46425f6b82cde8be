// Opens and scans a data directory and those of its versions.
#pragma once

#include "store/segment.h"

#define DIRECTORIES_PARTIAL ".partial"

// Each is -1 until it is open.
struct directories {
    char *path;
    int top; // holds the lock against other daemons
    // These keep their numbers from then on, so any thread may use them.
    _Atomic int current;
    _Atomic int v1;
};

struct directories directories_new(const char *path);
void directories_clear(struct directories *directories);

// Whether they are open, and have not been deleted since.
bool directories_are_there(const struct directories *directories);
// Makes, locks and opens them, mends what a crash or an older release left, and returns their
// segments in segment_compare()'s order. Fails with ERROR_DENIED if they are another daemon's or
// another user's. If they can only be read, it returns the segments and fails too.
GArray *directories_open(struct directories *directories, GError **error);

int directories_of(const struct directories *directories, const struct segment *segment);
// Says "cannot ACTION PATH", with errno's cause. Returns false.
bool directories_fail(const struct directories *directories, const char *action, GError **error);
// The space that a file of that size is counted as.
int64_t directories_space(int64_t size);
