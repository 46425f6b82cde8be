// What `base_version` compares with what.
#pragma once

#include "http/profile_query.h"

// Gives the query the filter of each side, the base's range and a note that names both. It fails if
// a version did not run, and lists those that did.
bool version_choice_apply(const struct request *request, struct profile_query *query,
                          GError **error);
