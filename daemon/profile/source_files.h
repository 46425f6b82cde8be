// Which of a profile's paths are one source file. A deploy moves every file, while files that have
// nothing to do with each other share their names.
#pragma once

#include "profile/profile.h"

struct source_file {
    // In a comparison, for a file that only the base has: the one that it has most likely become.
    const struct source_file *successor;
    bool moved_with_others; // from the same directory to the same other, as in a new checkout
    const char *path;       // one of them
    unsigned sides;
};

struct source_files;

// A new string that is the same for a path in every release.
char *source_without_release(const char *path);
// Its file or, for the frame of a `require` of a whole path, its name.
const char *source_path(const struct function *function);

// It borrows from the profile.
struct source_files *source_files_new(const struct profile *profile);
void source_files_free(struct source_files *files);
// For one of the profile's functions.
const struct source_file *source_files_find(const struct source_files *files,
                                            const struct function *function);

typedef struct source_files source_files_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(source_files_t, source_files_free)
