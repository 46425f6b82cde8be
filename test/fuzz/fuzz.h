// What the fuzz targets share.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <glib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A new string, which ends at the first NUL but holds all the bytes.
char *fuzz_text(const uint8_t *data, size_t size);
// From now on, whatever the daemon opens under /proc holds these bytes. Returns that file.
int fuzz_set_proc_file(const void *data, size_t size);
