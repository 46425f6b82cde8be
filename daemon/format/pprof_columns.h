// Which of a pprof file's sample types are read.
#pragma once

#include "format/pprof_message.h"
#include "profile/profile_type.h"

#define PPROF_NO_COLUMN SIZE_MAX
// What we call a count that is only of the records of a file that had none.
#define PPROF_RECORDS "records"

// Each may be NULL, and is in any letter case.
struct pprof_wanted {
    const char *type;
    const char *column;
};

struct pprof_columns {
    const struct profile_type *type;
    size_t count; // with PPROF_NO_COLUMN, each record counts once
    size_t weight;
    int64_t scale; // of the weight, to nanoseconds if it is a time
    bool lacks_counts;
};

// The wanted value, or else the one that pprof would show, and the count just before it.
bool pprof_columns_choose(const struct pprof_message *message, const struct pprof_wanted *wanted,
                          struct pprof_columns *columns, GError **error);
// A new string: "samples, cpu".
char *pprof_columns_list(const struct pprof_message *message);
