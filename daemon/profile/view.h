// What a reader asks to see of a finished profile. `report`, `record` and /profile share it.
#pragma once

#include "profile/profile.h"

#define VIEW_MAX_LABEL 64
#define VIEW_MAX_FOCUS 512
#define VIEW_NO_LIMIT  UINT32_MAX

// The most that view_apply() takes for each, in bytes.
#define VIEW_NODE_MEMORY 40
#define VIEW_ROW_MEMORY  112

enum view_sort {
    SORT_DEFAULT,
    SORT_SELF,
    SORT_TOTAL,
};

enum view_unit {
    PER_DEFAULT,
    PER_REQUEST,
    PER_SECOND,
    PER_RUN,
    PER_SHARE,
};

// All zeros is the default.
struct view {
    // For view_apply():
    char focus[VIEW_MAX_FOCUS + 1];
    bool hides_gems;
    bool shows_idle;
    enum view_unit per;
    // For tables:
    char by[VIEW_MAX_LABEL + 1];
    enum view_sort sort;
    uint32_t limit;
    bool by_thread;
};

// `name` is one of /profile's: by, sort, limit, focus, hide_gems, idle, per or by_thread. Fails
// with ERROR_USAGE.
bool view_read(struct view *view, const char *name, const char *value, GError **error);
GRegex *view_compile_focus(const struct view *view, GError **error);

// False if view_apply() is sure to change nothing in a profile of that kind.
bool view_may_change(const struct view *view, const struct profile_type *type, bool is_comparison,
                     bool is_for_people);
// A new profile with only the samples and frames that are wanted and, if it is a comparison, with
// its base in a fair proportion. Fails if it cannot be compared in the unit that was asked for.
struct profile *view_apply(const struct view *view, const struct profile *profile,
                           bool is_for_people, GError **error);
