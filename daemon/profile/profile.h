// A profile: samples summed by stack and labels. One thread at a time may change it, and while none
// does, any number may read it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <glib.h>

#include "profile/label_filter.h"
#include "profile/profile_type.h"
#include "profile/row_table.h"
#include "profile/sample.h"
#include "profile/stack_tree.h"

// These bound a profile's memory. A sample that needs more is counted under FRAME_TRUNCATED, so the
// totals stay right.
#define PROFILE_MAX_NODES 2000000
#define PROFILE_MAX_ROWS  500000
// That many further rows have no stack but keep their labels, so that filters stay right too.
#define PROFILE_SPARE_ROWS 100000
#define PROFILE_MAX_TEXT   (128 << 20) // of functions' names and files
// A process may hold only this many times what is still free of each, so that others find room.
#define PROFILE_SHARE_RATIO 8
// Past this, a profile gives up its timeline.
#define PROFILE_MAX_EVENTS 1000000

// As in pprof's own comparisons, the base's rows have this label, and negative values.
#define PROFILE_BASE_LABEL "pprof::base"

struct profile_header {
    const struct profile_type *type;
    int64_t period;  // the weight of one sample of CPU or wall time; 1 where events are counted
    int64_t time_ns; // when it began, since the Unix epoch
    int64_t duration_ns;
};

// One sample, in a timeline.
struct profile_event {
    int64_t time_ns; // from the profile's start
    int64_t count;
    int64_t weight;
    uint32_t row;
    uint32_t tid;
};

// Measures of how much work a profile covers.
enum extent {
    EXTENT_REQUESTS, // and jobs, that ended in its time
    EXTENT_RUNS,     // of a command, each from its start to its end
    EXTENT_TIME,     // in nanoseconds; a profile's own is its duration
    EXTENT_COUNT,
};

// How profile/view.h has made a comparison fair.
struct comparison_terms {
    double factor;       // the base's amounts were multiplied by this
    double divisor;      // amounts are shown divided by this
    bool is_rate;        // for each request or second
    const char *unit;    // static: "per request"; NULL if they are as they were recorded
    const char *title;   // of the profile as it was recorded; may be NULL
    const char *verdict; // on the whole, in a sentence; may be NULL
};

struct profile;

struct profile *profile_new(const struct profile_header *header);
void profile_free(struct profile *profile);
// To be read: it has no timeline, and does not know how much of the limits is used.
struct profile *profile_copy(const struct profile *profile);
// Takes both, for a profile that has no samples yet.
void profile_adopt(struct profile *profile, struct stack_tree *stacks, struct row_table *rows);

void profile_add(struct profile *profile, const struct sample *sample);
// Adds it to the base, which makes the profile a comparison.
void profile_add_base(struct profile *profile, const struct sample *sample);
// For one whose base is empty.
void profile_mark_comparison(struct profile *profile);
// For one with counts that are only of a file's records, and say nothing of their weights.
void profile_mark_lacking_counts(struct profile *profile);
// It may change the sample and the array of its frames. False leaves the sample out.
typedef bool sample_change_fn(struct sample *sample, const struct profile_row *row,
                              GPtrArray *frames, void *data);
// Gives `copy`, which is new, each sample as `change` leaves it, in its place in any timeline. It
// also gets the comments, but no extent.
void profile_copy_changed(const struct profile *profile, sample_change_fn *change, void *data,
                          struct profile *copy);
// A new profile like it, with the counts for weights.
struct profile *profile_of_counts(const struct profile *profile);
// Adds the rows that `filter`, if any, takes, and but for a base the window. Not the comments.
void profile_merge(struct profile *profile, const struct profile *other,
                   const struct label_filter *filter, bool as_base);
// Multiplies the limits above, by at most 1.
void profile_scale_limits(struct profile *profile, double scale);
// Keeps each sample's time and thread too. Call it before the first.
void profile_keep_timeline(struct profile *profile);
void profile_drop_timeline(struct profile *profile);
// Sets the period if it is still 0.
void profile_adopt_period(struct profile *profile, int64_t period);
// Once all are in: their times count from this one, on their own clock.
void profile_start_timeline_at(struct profile *profile, int64_t time_ns);
// Takes in a further window: the start is the earliest, and the duration the sum.
void profile_widen(struct profile *profile, int64_t time_ns, int64_t duration_ns);
void profile_set_window(struct profile *profile, int64_t time_ns, int64_t duration_ns);
// For the part that it, or its base, was given last. One part with none known, which is 0 or less,
// leaves the sum unknown.
void profile_add_extent(struct profile *profile, enum extent extent, int64_t amount, bool of_base);
// It copies the texts.
void profile_set_terms(struct profile *profile, const struct comparison_terms *terms);
// A line for whoever reads the profile; each is kept once.
void profile_add_comment(struct profile *profile, const char *format, ...) G_GNUC_PRINTF(2, 3);
// Removes the labels in the NULL-terminated `keys`, and merges the rows that become equal. It
// drops the timeline.
void profile_drop_labels(struct profile *profile, const char *const *keys);
// Leaves about `target` rows, as profile/thinning.h says. It drops the timeline.
void profile_thin(struct profile *profile, uint32_t target);

const struct profile_header *profile_header(const struct profile *profile);
const struct stack_tree *profile_stacks(const struct profile *profile);
const struct row_table *profile_rows(const struct profile *profile);
size_t profile_row_count(const struct profile *profile);
const struct profile_row *profile_row(const struct profile *profile, size_t index);
// With the row's amounts and labels, and no frames yet.
struct sample profile_row_as_sample(const struct profile_row *row);
// With its frames too, which it puts in `frames` and borrows from there.
struct sample profile_sample_of_row(const struct profile *profile, const struct profile_row *row,
                                    GPtrArray *frames);
bool profile_row_is_base(const struct profile_row *row);
bool profile_is_comparison(const struct profile *profile);
// Whether a row is negative other than by being the base's, as in a heap's change over a time.
bool profile_has_decreases(const struct profile *profile);
bool profile_lacks_counts(const struct profile *profile);
// An array of struct profile_event, in no order; NULL if none was kept.
const GArray *profile_timeline(const struct profile *profile);
// A new string: "cpu: 29.70 s in 2940 samples over 30.0 s", and what an estimate rests on.
char *profile_describe(const struct profile *profile);
// The sum of all values without their signs.
double profile_magnitude(const struct profile *profile);
// 0 if that is not known.
int64_t profile_extent(const struct profile *profile, enum extent extent, bool of_base);
const struct comparison_terms *profile_terms(const struct profile *profile);
// An array of strings.
const GPtrArray *profile_comments(const struct profile *profile);
// The count of all samples but the base's, and of those that lost their stack to the limits above.
int64_t profile_total_count(const struct profile *profile);
int64_t profile_overflow_count(const struct profile *profile);
int64_t profile_total_weight(const struct profile *profile);
size_t profile_function_count(const struct profile *profile);
// Of those functions' names and files.
size_t profile_text_size(const struct profile *profile);
// About how many bytes it holds. It takes constant time, since captures ask after every sample.
size_t profile_memory(const struct profile *profile);

typedef struct profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)
