// Has workers open processes (ruby/process.h), so that the sampler's thread never waits for that.
#pragma once

#include "ruby/process.h"

typedef struct opening {
    pid_t pid;
    pid_t parent;
    struct ruby_image *image; // NULL if none was found
    struct ruby_vm *vm;       // NULL on failure, and then
    GError *error;            // this is set
    bool was_shortage;        // it may well go otherwise soon
    int64_t cost_ns;          // of a worker's CPU
    char *directory;          // its working one, if that was searched for a REVISION file
    char *revision;           // what that says; may be NULL
} opening_t;

struct opener;

struct opener *opener_new(GError **error);
// The workers must have been interrupted, or it waits for them.
void opener_free(struct opener *opener);

void opener_begin(struct opener *opener, pid_t pid);
// Readable when one has finished, until opener_take() has returned NULL.
int opener_fd(const struct opener *opener);
struct opening *opener_take(struct opener *opener);
void opening_free(struct opening *opening);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(opening_t, opening_free)
