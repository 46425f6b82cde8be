// What a profile's reader should know of its processes. Those with the same note share a line, so
// that a hundred workers are all named.
#pragma once

#include <sys/types.h>

#include <glib.h>

struct notes;

struct notes *notes_new(void);
void notes_free(struct notes *notes);

void notes_add(struct notes *notes, pid_t pid, const char *text);
// A new array of strings: "pid 7: TEXT", "pids 7, 9: TEXT".
GPtrArray *notes_lines(const struct notes *notes);
