// Each process's memory and GC time, over one window or several.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "profile/labels.h"

// Sums stop at these, so that they cannot overflow.
#define FIGURE_MAX_AMOUNT (INT64_C(1) << 61)
#define FIGURE_MAX_MS     (INT64_C(1) << 61)

// History files hold these numbers, so a new one goes last.
enum figure {
    FIGURE_RESIDENT,
    FIGURE_PRIVATE,
    FIGURE_LIVE_SLOTS,
    FIGURE_GC_TIME,
    FIGURE_COUNT,
};

struct figure_type {
    const char *name;
    const char *title; // on the page
    const char *unit;  // as pprof names it
    bool is_total;     // it adds up over time; any other is a level, which has a mean
};

extern const struct figure_type figure_types[FIGURE_COUNT];

struct figure_value {
    int64_t amount;   // the total or the mean
    int64_t known_ms; // the time that it is of; 0 if it is not known
};

// One process. Without the label `pid` it pools several, and their times add up.
struct figure_row {
    const struct labels *labels; // the latest
    int64_t seen_ms;
    struct figure_value values[FIGURE_COUNT];
};

struct figures {
    int64_t duration_ms;
    GPtrArray *rows;
    GHashTable *by_process;
};

// In any letter case. FIGURE_COUNT if there is none.
enum figure figure_find(const char *name);

struct figures *figures_new(void);
// NULL-safe.
void figures_free(struct figures *figures);
// Adds to the row that has its pid and service, if there is one. It takes a reference of its own.
void figures_add(struct figures *figures, const struct figure_row *row);
// Adds a later time.
void figures_merge(struct figures *figures, const struct figures *later);
// A new string, which is the same for all rows of one process.
char *figure_row_key(const struct figure_row *row);

typedef struct figures figures_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(figures_t, figures_free)
