// A profile: samples summed by stack and labels. One thread at a time may use it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <glib.h>

#include "profile/profile_type.h"
#include "profile/sample.h"
#include "profile/stack_tree.h"

// These bound a profile's memory. A sample that needs more is counted under FRAME_TRUNCATED, so the
// totals stay right.
#define PROFILE_MAX_NODES 2000000
#define PROFILE_MAX_ROWS  500000

struct profile_header {
    const struct profile_type *type;
    int64_t period;  // the weight of one sample of CPU or wall time; 1 where events are counted
    int64_t time_ns; // when it began, since the Unix epoch
    int64_t duration_ns;
};

// The sum of the samples with one stack and one set of labels.
struct profile_row {
    uint32_t stack;
    const struct labels *labels;
    int64_t count;
    int64_t weight;
};

struct profile;

struct profile *profile_new(const struct profile_header *header);
void profile_free(struct profile *profile);

void profile_add(struct profile *profile, const struct sample *sample);
void profile_set_window(struct profile *profile, int64_t time_ns, int64_t duration_ns);
// A line for whoever reads the profile.
void profile_add_comment(struct profile *profile, const char *format, ...) G_GNUC_PRINTF(2, 3);
// Removes the labels in the NULL-terminated `keys`, and merges the rows that become equal.
void profile_drop_labels(struct profile *profile, const char *const *keys);

const struct profile_header *profile_header(const struct profile *profile);
const struct stack_tree *profile_stacks(const struct profile *profile);
size_t profile_row_count(const struct profile *profile);
const struct profile_row *profile_row(const struct profile *profile, size_t index);
// An array of strings.
const GPtrArray *profile_comments(const struct profile *profile);
// The count of all samples, and of those that lost their stack to the limits above.
int64_t profile_total_count(const struct profile *profile);
int64_t profile_overflow_count(const struct profile *profile);
int64_t profile_total_weight(const struct profile *profile);

typedef struct profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)
