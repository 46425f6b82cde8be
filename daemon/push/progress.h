// What has not been pushed yet, as a later start needs to know it, and its form as JSON.
#pragma once

#include "profile/profile_type.h"
#include "push/gaps.h"

struct push_owed {
    enum profile_kind kind;
    char *service; // NULL for every service that history has in these gaps
    GArray *gaps;
};

struct push_progress {
    // Every window up to here has been pushed, given up, or listed below. 0 if the type was off.
    int64_t through_ms[PROFILE_TYPE_COUNT];
    GArray *owed; // of struct push_owed
};

struct push_progress *push_progress_new(void);
void push_progress_free(struct push_progress *progress);
// Returns the new entry's gaps, which begin as a copy of `gaps`.
GArray *push_progress_add(struct push_progress *progress, enum profile_kind kind,
                          const char *service, const GArray *gaps);

GBytes *push_progress_encode(const struct push_progress *progress);
// An error gives only the cause.
struct push_progress *push_progress_decode(GBytes *text, GError **error);

typedef struct push_progress push_progress_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(push_progress_t, push_progress_free)
