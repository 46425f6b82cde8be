// Reads pprof files, ours and others', gzipped or not. They are untrusted.
#pragma once

#include "format/pprof_columns.h"
#include "profile/filter_miss.h"
#include "profile/profile.h"

#define PPROF_MAX_SIZE          (256U << 20)
#define PPROF_MAX_EXPANDED_SIZE (UINT64_C(4) << 30)

#define PPROF_MIXED_RATES                                                                          \
    "the files were sampled at different rates: go by their times, not by counts of samples"

struct pprof_reading {
    const struct label_filter *filter; // may be NULL
    struct filter_miss *miss;          // if set, is shown the labels that the filter chose from
    struct pprof_wanted wanted;
    bool is_base; // its rows become those of a comparison's base
    // If set, it gets the samples in the profile's place, and may end the reading with an error.
    bool (*take)(const struct sample *sample, void *data, GError **error);
    void *data;
    struct cancel cancel;
};

// Adds the file to `*profile`, which it makes if that is NULL. Errors say what is wrong with the
// file, as in "it is cut short"; one about a sample may come after others were added.
bool pprof_read(GBytes *file, const struct pprof_reading *reading, struct profile **profile,
                GError **error);
