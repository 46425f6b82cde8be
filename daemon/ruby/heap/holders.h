// What a programmer calls a reference: a constant, a global, a variable, a local. Each is numbered
// as it is met, and named only if it turns out to hold something.
#pragma once

#include "profile/frame.h"
#include "ruby/heap/reader.h"

// These have their numbers from the start.
enum {
    HOLDER_NONE, // an element, or the VM's own business
    HOLDER_METHODS,
    HOLDER_THREADS,
    HOLDER_C_CODE,
    HOLDER_FINALIZERS,
    FIXED_HOLDERS,
};

enum holder_kind {
    HOLDER_VARIABLE,
    HOLDER_MEMBER,
    HOLDER_THREAD_LOCAL,
    HOLDER_GLOBAL,
    HOLDER_CONSTANT,
    HOLDER_LOCAL,
};

struct holder {
    enum holder_kind kind;
    uint64_t id;
    uint64_t owner; // a constant's class, or a local's instruction sequence
    uint64_t entry; // a constant's
};

struct holders;

struct holders *holders_new(const struct ruby *ruby);
void holders_free(struct holders *holders);
uint32_t holders_number(struct holders *holders, const struct holder *holder);
// Says that the symbol of that ID is written in the program's code.
void holders_note_literal(struct holders *holders, uint64_t id);
bool holders_is_constant(const struct holders *holders, uint32_t number);
size_t holders_memory(const struct holders *holders);

// Borrowed; NULL if it has no name that a programmer would know.
const struct frame *holders_frame(struct holders *holders, uint32_t number);
// Whether that name means the same wherever it is typed, so that no path need lead up to it.
bool holders_is_absolute(struct holders *holders, uint32_t number);
