// Makes one profile of parts, and says in it what was given up.
#pragma once

#include "format/format.h"
#include "store/part.h"

#define READING_BASE_PREFIX "in the base: "

// Which labels the result is wanted with.
enum label_use {
    LABEL_USE_SHOWN,      // all, as far as they fit
    LABEL_USE_REQUIRED,   // all, even if stacks must be thinned for them
    LABEL_USE_NO_PROCESS, // none that names a process or a thread
    LABEL_USE_PUSHED,     // the same, and all the others, even if stacks must be thinned for them
    LABEL_USE_HIDDEN,     // only what tables of methods go by
};

struct reading {
    const struct profile_type *type;
    const struct label_filter *filter; // may be NULL
    struct filter_miss *miss;          // if set, is shown the labels that the filter chose from
    enum label_use label_use;
    struct cancel cancel;
    struct format_memory encoder; // it leaves room for this
    // If set, it is the base's filter, and the caller gives the base its EXTENT_TIME.
    const struct label_filter *base_filter;
};

// Whether it needs labels that the summary of a large file lacks.
bool reading_needs_detail(const struct reading *reading);
// The parts that get a `fault` may have added some rows. It fails as tally_make() does.
struct profile *reading_make(const GPtrArray *parts, const struct reading *reading, GError **error);
// The same for one or more files of version 2 and of one type, whose headers were read. They decide
// the type, and the labels unless those are LABEL_USE_REQUIRED.
struct profile *reading_of_files(const GPtrArray *parts, const struct reading *reading,
                                 GError **error);
// Likewise for one. Errors say what is wrong with it.
struct profile *reading_of_file(GBytes *file, const struct reading *reading, GError **error);
