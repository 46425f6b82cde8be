// Numbers the sets of labels that a level leaves. The level can rise while numbers are in use.
#pragma once

#include "profile/row_table.h"
#include "store/label_level.h"

struct label_groups;

struct label_groups *label_groups_new(enum label_level level);
void label_groups_free(struct label_groups *groups);

// `labels` need not be interned. With `is_base`, they get PROFILE_BASE_LABEL.
uint32_t label_groups_add(struct label_groups *groups, const struct labels *labels, bool is_base);
// At the present level.
const struct labels *label_groups_get(const struct label_groups *groups, uint32_t number);
// Goes to the next level that joins any sets, if there is one up to `last`, and relabels the rows.
bool label_groups_give_up(struct label_groups *groups, enum label_level last,
                          struct row_table *rows);

enum label_level label_groups_level(const struct label_groups *groups);
uint32_t label_groups_count(const struct label_groups *groups);
size_t label_groups_memory(const struct label_groups *groups);
