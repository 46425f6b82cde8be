// Gathers the sampler's stream into a profile, for a window that starts now.
#pragma once

#include <stdint.h>

#include "profile/label_filter.h"
#include "profile/profile.h"
#include "sampler/sampler.h"

#define CAPTURE_UNLIMITED INT64_MAX

struct capture;

// `filter` may be NULL; else it must outlive the capture.
struct capture *capture_start(struct sampler *sampler, const struct profile_type *type,
                              int64_t duration_ns, const struct label_filter *filter);
// Frees `capture`, and ends the window if it is still open. The profile's comments say what was
// lost or cut.
struct profile *capture_finish(struct capture *capture);

int64_t capture_sample_count(const struct capture *capture);
int64_t capture_elapsed_ns(const struct capture *capture);
// A timeout for poll(): 0 only once the window has closed.
int capture_remaining_ms(const struct capture *capture);
