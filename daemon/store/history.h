// The past, up to the present second: what is on disk, and the window that is still open.
#pragma once

#include "store/reading.h"
#include "store/store.h"

// Since the epoch.
struct time_range {
    int64_t from_ms;
    int64_t to_ms;
};

struct history {
    struct store *store;
    struct windows *windows;
    int64_t period_ns; // for a profile with no file in it
};

struct history_query {
    const struct profile_type *type;
    const struct label_filter *filter; // may be NULL
    struct time_range range;
    const struct profile *live;             // if set, it takes the place of that range
    struct time_range base;                 // if not empty, the result is a comparison with it
    const struct label_filter *base_filter; // as in struct reading
    struct filter_miss *miss; // if set, is shown the labels that the filter chose from
    enum label_use label_use;
    struct cancel cancel;
    struct format_memory encoder; // it leaves room for this
};

// Whole windows are taken, so each differs from what was asked for. It is all 0 if there were none.
struct history_coverage {
    struct time_range range;
    struct time_range base;
    int64_t range_ms; // the time in the windows of each, which may have gaps between them
    int64_t base_ms;
};

// Whether it has any of that kind, or will have.
bool history_keeps(const struct history *history, enum profile_kind kind);
// Any number may run at once. It fails as tally_make() does.
struct profile *history_read(struct history *history, const struct history_query *query,
                             struct history_coverage *covered, GError **error);

struct history_point {
    struct time_range range;
    GArray *totals; // of struct service_total
};

// CPU by service, at the finest grain that there still is. The array owns its points. The filter
// may be NULL. One that is not empty makes it read every row, and only then may it fail, as
// history_read() does.
GArray *history_timeline(struct history *history, struct time_range range,
                         const struct label_filter *filter, struct cancel cancel, GError **error);

struct record_visitor {
    // Comes first, and again if what was taken must be forgotten, since a file has gone or is
    // damaged.
    void (*start)(void *data);
    // The record is borrowed.
    bool (*take)(void *data, struct time_range range, const void *record, GError **error);
    void *data;
    bool wants_finest; // else the fewest files are read
    struct cancel cancel;
};

// Hands on the record of each window that touches the range, oldest first. It fails with
// ERROR_CANCELLED, or as `take` does.
bool history_visit_records(struct history *history, enum record_kind kind, struct time_range range,
                           const struct record_visitor *visitor, GError **error);

// A new string: "2026-12-25T03:12:00.002Z/2026-12-25T03:22:00.005Z".
char *time_range_format(struct time_range range);
