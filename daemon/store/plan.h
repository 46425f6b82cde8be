// Decisions about a list of segments in segment_compare()'s order. No I/O. Each returns a new array
// of segments. Damaged ones count as absent, but for the space that they take.
#pragma once

#include "store/segment.h"

// What to read for a range: each window that touches it exactly once, in the fewest files that add
// little else. With `finest`, in the most.
GArray *plan_reading(const GArray *all, enum profile_kind kind, int64_t from_ms, int64_t to_ms,
                     bool finest);
// The oldest run of that grain after window `after` that is complete and not yet merged; or none.
GArray *plan_merge(const GArray *all, enum profile_kind kind, enum grain grain, int64_t after);
// The newest merged file of version 1 that comes before `bound`, if that is not NULL; or none.
GArray *plan_conversion(const GArray *all, const struct segment *bound);
// The files of version 1 that an older release wrote after this one had run. It knew nothing of our
// numbers, and used them again. Each needs `*offset` added. If only some have got it when the
// daemon is killed, the next plan has the rest, with the same offset.
GArray *plan_renumbering(const GArray *all, int64_t *offset);
// The files after window `number`, less the parts of a merged file that starts before it: a reader
// counts on a merged file having all its parts if it has the first.
GArray *plan_after(const GArray *all, int64_t number);
// What to delete, in order: what is past `retention_ms`, and fine copies that have served their
// time.
GArray *plan_expiry(const GArray *all, int64_t now_ms, int64_t retention_ms);
// Likewise, to come down to `max_bytes`: fine copies past their share, and then the oldest.
GArray *plan_eviction(const GArray *all, int64_t max_bytes);
