// Keeps push's progress in the data directory, from a thread of its own, so that nothing waits for
// the disk. A fault is logged, and costs only the catching up.
#pragma once

#include "push/progress.h"

#define PUSH_PROGRESS_FILE "push.json"

struct progress_file;

// NULL if there is none, or if it cannot be read.
struct push_progress *progress_file_read(const char *directory);

struct progress_file *progress_file_open(const char *directory);
// Takes `progress`, and returns at once. One that has not been written by then is replaced.
void progress_file_put(struct progress_file *file, struct push_progress *progress);
// Waits a second at most for the last one to be written.
void progress_file_close(struct progress_file *file);
