// Ruby fires its probes for Ruby methods only while a TracePoint is on. The preamble is a file that
// a launched command's Rubies load first: it waits until they are probed, and then enables one.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <glib.h>

#include "profile/sample.h"

struct preamble;

// Writes the file and names it in our RUBYOPT, for the command to inherit. No thread may run yet.
struct preamble *preamble_install(GError **error);
// Lets a process go on. It has the form of the sampler's `on_probed`.
void preamble_admit(pid_t pid, void *preamble);
// Whether a call is the preamble's own. It must see every sample, on the sampler's thread.
bool preamble_claims(const struct sample *sample, void *preamble);
// From now on, loading it does nothing.
void preamble_retire(struct preamble *preamble);
// A Ruby fails if RUBYOPT names a missing file, so one that `is_in_use` stays. NULL-safe.
void preamble_free(struct preamble *preamble, bool is_in_use);
