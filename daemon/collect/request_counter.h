// Counts the requests and jobs that end while a profile is taken.
#pragma once

#include "profile/label_filter.h"
#include "sampler/sampler.h"

struct request_counter;

// The filter is the profile's, and may be NULL. It returns NULL if no count would fit that filter.
struct request_counter *request_counter_start(struct sampler *sampler,
                                              const struct label_filter *filter);
// Nothing counts until this is known. The times are monotonic.
void request_counter_set_window(struct request_counter *counter, int64_t from_ns, int64_t to_ns);
// Frees it. 0 if some could not be counted.
int64_t request_counter_finish(struct request_counter *counter);
