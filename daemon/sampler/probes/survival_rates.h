// How likely an object is to last, by what became of the earlier ones from its stack.
//
// A collection tells garbage only up to the moment it marks, and a minor one only young garbage. So
// at any instant much of the heap is undecided: all that is new, what the last marking found in
// passing use, and what has grown old since the last major one. To count all that would count
// garbage, and to count none would miss most of a fast leak.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// What an object has survived. The next marking tries the first three, and a major one the fourth.
enum life_stage {
    STAGE_NEW,
    STAGE_MARKED_ONCE,
    STAGE_MARKED_TWICE,
    STAGE_OLD,
    STAGE_CONFIRMED,
};

// One process's. It starts zeroed.
struct survival_rates {
    GHashTable *by_stack;
};

struct survival_outlook {
    double share;        // from 0 to 1
    bool is_untried;     // no marking has met an object of that stack, and the share is 0
    bool awaits_major;   // no major one has met an old one, and the share may be too high
    uint64_t usual_size; // of the survivors; 0 if there were none
};

// `markings` tells one collection from another.
void survival_note_death(struct survival_rates *rates, uint64_t stack, enum life_stage stage,
                         uint64_t markings);
void survival_note_advance(struct survival_rates *rates, uint64_t stack, enum life_stage from,
                           enum life_stage to, uint64_t markings, uint64_t size);
struct survival_outlook survival_outlook(const struct survival_rates *rates, uint64_t stack,
                                         enum life_stage stage);
void survival_clear(struct survival_rates *rates);
