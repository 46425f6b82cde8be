// A pprof file has each string once, but reading it copies one for each function or set of labels
// that uses it. So a small file can ask for gigabytes.
#pragma once

#include "format/pprof_message.h"

// Errors say what is wrong with the file. This counts a name and a file for each line of each
// location.
bool pprof_text_limit_check_names(const struct pprof_message *message, GError **error);
// Adds the sample's labels to `*sum`. Returns NULL, or what is wrong with the file.
const char *pprof_text_limit_add_labels(size_t *sum, const struct pprof_message *message,
                                        const Pprof__Sample *sample);
