// The tables of one thread in the Firefox Profiler's processed format. Each is an object of
// columns.
#pragma once

#include "base/json.h"
#include "profile/profile.h"

#define FIREFOX_COLUMNS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct firefox_tables;

// They are added to `thread`. `methods` is from methods_of_stacks().
struct firefox_tables *firefox_tables_new(json_t *thread, const struct profile *profile,
                                          const struct function *const *methods);
void firefox_tables_free(struct firefox_tables *tables);

// These return an index, and add what is new. A stack's category is its leaf's enum code_origin.
json_int_t firefox_string(struct firefox_tables *tables, const char *text);
json_int_t firefox_stack(struct firefox_tables *tables, uint32_t stack);

// Adds an empty table to `thread`, which owns it. `columns` end with NULL.
json_t *firefox_table_add(json_t *thread, const char *name, const char *const *columns);
// Takes `values`, an array with one for each column in order. Returns the row's index.
json_int_t firefox_table_append(json_t *table, json_t *values);
