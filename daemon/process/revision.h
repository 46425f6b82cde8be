// The file REVISION, in which Capistrano and its like say what they have deployed.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <glib.h>

// Where to look. Each may be NULL.
struct revision_places {
    char *directory; // as revision_directory() gave it
    char *gemfile;
    char *script;
};

// A new string that changes with the process's working directory, or NULL. It asks no file system.
char *revision_directory(pid_t pid);
// It waits for a worker, so it is not for the sampler's thread. `*version` becomes a new string, or
// NULL if there is none. False if that could not be found out.
bool revision_read(pid_t pid, const struct revision_places *places, char **version);
// A new string: the first line, without a byte order mark, or spaces or quotes around it. NULL if
// that is empty, or is no short text.
char *revision_clean(const char *text);
// The same of one that a user gave, perhaps straight from the file. Fails with ERROR_USAGE.
char *revision_parse(const char *text, GError **error);
