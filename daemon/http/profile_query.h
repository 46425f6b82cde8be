// The parameters of a request for a profile.
#pragma once

#include "format/format.h"
#include "http/past.h"
#include "profile/label_filter.h"

struct profile_query {
    int64_t duration_ns;
    struct past_query past;
    const struct profile_type *type;
    const struct format *format;
    struct view view;
    bool wants_native;
    bool keeps;    // on the kept_profiles
    char *id;      // of a kept profile, to answer with; may be NULL
    char *request; // the id of a slow one, likewise
    struct label_filter *filter;
    GArray *pids;       // of pid_t: those that the filter names
    char *base_version; // may be NULL
    // With that, version_choice_apply() sets these.
    struct label_filter *base_filter;
    char *versions_note;
};

// Fails with ERROR_USAGE.
struct profile_query *profile_query_parse(const struct parameter *parameters, size_t count,
                                          GError **error);
bool profile_query_has_base(const struct profile_query *query);
void profile_query_free(struct profile_query *query);

typedef struct profile_query profile_query_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_query_t, profile_query_free)
