// One call of library_files_fetch() on a thread of its own, so that the sampler can stop waiting.
#pragma once

#include "base/cancel.h"
#include "native/library_files.h"

struct fetch;

struct fetch *fetch_start(pid_t pid, const struct mapping *mapping);
// Until it has ended, or `cancel` is asked.
void fetch_wait(struct fetch *fetch, struct cancel cancel);
bool fetch_has_ended(const struct fetch *fetch);
// Waits for its end, and frees it. The result and `files` are library_files_fetch()'s.
bool fetch_finish(struct fetch *fetch, struct library_files *files);
