// Where an interpreter calls C methods.
//
// Its USDT probes on them are never turned on. They make it copy the class's name at every call,
// and Ruby 3.0 to 3.2 free the name of RubyVM::FrozenCore at their first collection, so that the
// next `->` or `**` can crash them. The notes only lead the way to instructions that run in any
// case, and at each of which the C method's frame is the innermost.
#pragma once

#include "process/elf_file.h"

// Arrays of uint64_t.
typedef struct c_call_places {
    GArray *entries; // the function is about to be called, and is the fourth argument
    GArray *exits;   // it has returned, or an exception or a `break` is passing through
} c_call_places_t;

// `notes` are the file's USDT notes.
struct c_call_places c_calls_find(const struct elf_file *file, const GArray *notes);
void c_call_places_clear(struct c_call_places *places);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(c_call_places_t, c_call_places_clear)
