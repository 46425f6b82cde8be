// Tells a line that keeps its memory from one that gives it back again and again.
//
// At any instant such a line holds a working set, which may be larger than all that a slow leak
// gained in the window. But its pages are young, and its earlier ones all went at about that age.
// So a young page of such a line counts only as far as that line's older pages have stayed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// One process's. It starts zeroed.
struct turnover {
    GHashTable *lines;
};

void turnover_note_release(struct turnover *turnover, uint64_t line, double bytes,
                           int64_t lifetime_ns);
// Before any share is asked for, a tally of all that is resident: begin, then add each.
void turnover_begin_tally(struct turnover *turnover);
void turnover_tally(struct turnover *turnover, uint64_t line, double bytes, int64_t age_ns);
// How much of a page of that age is expected to stay, from 0 to 1.
double turnover_lasting_share(const struct turnover *turnover, uint64_t line, int64_t age_ns);
void turnover_clear(struct turnover *turnover);
