// One figure over time: a line for each service, and for each process.
#pragma once

#include "profile/figures.h"
#include "profile/label_filter.h"

// Of services, and of processes. Half are those that grew most, and the others the largest.
#define FIGURE_LINES_SHOWN 32

struct figure_point {
    uint32_t window; // counted from 0
    int64_t amount;
};

struct figure_line {
    const struct labels *labels; // a service has only that one
    GArray *points;              // in the order of their windows
    double size;                 // its highest level, or its total
    double growth;               // from its first level to its highest, or its total
};

struct figure_lines;

// The filter may be NULL, and else must outlive it.
struct figure_lines *figure_lines_new(enum figure figure, const struct label_filter *filter);
// NULL-safe.
void figure_lines_free(struct figure_lines *lines);
// Adds the next window.
void figure_lines_add(struct figure_lines *lines, const struct figures *window);
size_t figure_lines_memory(const struct figure_lines *lines);

struct figure_choice {
    GPtrArray *lines; // borrowed from the `struct figure_lines`; what grew most comes first
    size_t count;     // of all that there were
};

// The caller frees the array.
struct figure_choice figure_lines_of_services(const struct figure_lines *lines);
struct figure_choice figure_lines_of_processes(const struct figure_lines *lines);
