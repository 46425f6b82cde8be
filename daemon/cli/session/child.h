// A command that we launch. It is forked early and held, so that the sampler knows its pid before
// it runs, and so that it never runs if we fail to start.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <glib.h>

struct child;

// Call it before any thread starts. `command` must outlive the child.
struct child *child_fork(char **command, GError **error);
// Lets the command run, and fails if it cannot.
bool child_release(struct child *child, GError **error);
// A child that is still held exits; one that runs is left alone. NULL-safe.
void child_free(struct child *child);

pid_t child_pid(const struct child *child);
void child_signal(const struct child *child, int number);
// Reaps it if it has. Never blocks.
bool child_has_exited(struct child *child);
// As a shell reports it: 128 plus the signal's number if it was killed.
int child_exit_status(const struct child *child);
