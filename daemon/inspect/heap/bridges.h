// Follows references through objects that are too new to be relied on.
//
// A program that replaces a list with a longer one, many times a second, always has it in an object
// that was made after the heap was numbered, or that is freed before its page is read. All that the
// list holds would then seem to be garbage. So such an object is read at once, and what it holds is
// given to the object that refers to it.
#pragma once

#include "ruby/heap/tracer.h"

struct bridges;

// `add` gets the references that have numbers. It sets the tracer's own `add` and `data`.
struct bridges *bridges_new(struct tracer *tracer,
                            void (*add)(const struct reference *reference, void *data), void *data);
void bridges_free(struct bridges *bridges);
// Traces one object or, with NULL, the roots.
void bridges_trace(struct bridges *bridges, const struct heap_slot *slot, bool is_young);
