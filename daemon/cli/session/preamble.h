// The preamble is a file that a launched command's Rubies load first, and that loads the extension
// which counts their calls. The two lie in a temporary directory, with the socket that it calls.
#pragma once

#include <stdbool.h>

#include <glib.h>

struct preamble;

// Writes the files and names one in our RUBYOPT, for the command to inherit. No thread may run yet.
struct preamble *preamble_install(GError **error);
// For the sampler's `extension_socket`. It is open until the preamble is freed.
int preamble_socket(const struct preamble *preamble);
// From now on, loading it does nothing.
void preamble_retire(struct preamble *preamble);
// A Ruby fails if RUBYOPT names a missing file, so one that `is_in_use` stays. NULL-safe.
void preamble_free(struct preamble *preamble, bool is_in_use);
