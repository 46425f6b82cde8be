// The reply of /timeline for a figure.
#pragma once

#include <jansson.h>

#include "http/past.h"
#include "profile/figures.h"

// An object with its windows and lines, which `claim` is made to cover. It fails with ERROR_NO_ROOM
// or ERROR_CANCELLED.
json_t *figure_timeline_make(const struct request *request, enum figure figure,
                             const struct label_filter *filter, struct time_range range,
                             struct memory_claim *claim, GError **error);
