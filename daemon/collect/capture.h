// Gathers the sampler's stream into a profile, for a window that starts now.
#pragma once

#include <stdint.h>

#include "base/memory_budget.h"
#include "format/format.h"
#include "profile/label_filter.h"
#include "profile/profile.h"
#include "sampler/sampler.h"

#define CAPTURE_UNLIMITED INT64_MAX
// Enough for a small profile and its encoder.
#define CAPTURE_FIRST_CLAIM (INT64_C(3) << 19)

struct capture;

struct capture_options {
    const struct profile_type *type;
    int64_t duration_ns;               // or CAPTURE_UNLIMITED
    const struct label_filter *filter; // may be NULL; else it must outlive the capture
    struct filter_miss *miss;          // likewise
    bool keeps_timeline;
    bool wants_native;
    bool counts_requests;
    // If set, it is the capture's until that ends, and grows to cover both the profile and writing
    // it in `format`. So a profile that could never be sent fails early, and not after its hour.
    struct memory_claim *claim;
    const struct format *format;
};

// Fails with ERROR_USAGE unless the type can have native frames.
bool capture_check_native(const struct profile_type *type, GError **error);

struct capture *capture_start(struct sampler *sampler, const struct capture_options *options);
// Fails, with the cause, if Rubies have matched so far but not one can give the type.
bool capture_check(const struct capture *capture, GError **error);
// Frees `capture`, and ends the window if it is still open. The profile's comments say what was
// estimated, lost or cut. Fails as capture_check() does or with ERROR_NO_ROOM, but always fills in
// `outcome`.
struct profile *capture_finish(struct capture *capture, struct outcome *outcome, GError **error);
void capture_abandon(struct capture *capture);
// Adds those comments.
void capture_comment_on(struct profile *profile, const struct outcome *outcome);

// Whether it has outgrown --max-memory, and so given up its profile.
bool capture_lacks_memory(const struct capture *capture);
bool capture_has_samples(const struct capture *capture);
// What it holds so far, as profile_type_quantity() puts it.
char *capture_quantity(const struct capture *capture);
int64_t capture_elapsed_ns(const struct capture *capture);
// A timeout for poll(): 0 only once the window has closed.
int capture_remaining_ms(const struct capture *capture);
