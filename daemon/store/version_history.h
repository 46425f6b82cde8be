// What history knows of the versions that ran.
#pragma once

#include "profile/version_log.h"
#include "store/history.h"

#define ALL_OF_HISTORY ((struct time_range){0, INT64_MAX})

// A tidy log, with each span cut to the range. Of the filter, it goes by the labels that such a log
// has. It fails only if it is cancelled.
struct version_log *version_history_read(struct history *history, struct time_range range,
                                         const struct label_filter *filter, struct cancel cancel,
                                         GError **error);
