// What the collector knows of the object in one slot of the heap.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/walk/object.h"
#include "ruby/vm.h"

#define RUBY_OLD_AGE 3

struct collector_state {
    uint64_t begun;    // collections
    uint64_t markings; // that have been completed
    uint64_t majors;
    uint64_t compactions;
    bool is_busy;        // it runs, or is between steps of marking, so slots cannot be judged
    bool ages_objects;   // GC.config can turn that off
    bool promotes_early; // a young object that an old one refers to is old after one marking
};

struct slot_state {
    struct ruby_object object; // its flags are 0 if the slot is free
    uint32_t slot_size;
    uint32_t age; // markings that it has survived, up to RUBY_OLD_AGE
    // A sweep clears the marks of its page, but for objects that only a major collection can free.
    bool is_marked;
    bool is_swept;
    bool is_unprotected; // it has no write barrier, and never ages
};

enum slot_reading {
    SLOT_READ,
    SLOT_GONE,    // no heap page is there any more
    SLOT_UNKNOWN, // the process cannot be read now
};

bool collector_state_read(const struct ruby *ruby, struct collector_state *state);
enum slot_reading slot_state_read(const struct ruby *ruby, uint64_t address,
                                  struct slot_state *state);
