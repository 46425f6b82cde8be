// One file of machine code that targets have mapped: how to unwind it, and what to call its parts.
// A file that is odd or cannot be read gives frames of the form `library+0xoffset`, and no steps.
#pragma once

#include "native/cfi.h"
#include "native/library_files.h"
#include "profile/frame.h"

// One instruction.
struct site {
    const struct frame *frame;
    uint64_t function; // where that starts, in the file's own addresses; 0 if unknown
    bool has_step;
    struct cfi_step step;
};

struct library;

// It takes the handle out of `files`.
struct library *library_open(const struct mapping *mapping, struct library_files *files);
void library_close(struct library *library);

// `address` is the process's, in `mapping`. The site lasts as long as the library.
const struct site *library_site(struct library *library, const struct mapping *mapping,
                                uint64_t address);
// Roughly, of memory.
size_t library_bytes(const struct library *library);
