// The heaps of the processes that a filter takes, as one profile. The daemon reads one at a time.
#pragma once

#include "base/cancel.h"
#include "profile/profile.h"
#include "sampler/sampler.h"

struct heaps_options {
    const struct label_filter *filter; // may be NULL, like the next; else they must outlive it
    struct filter_miss *miss;
    struct cancel cancel;
};

struct heaps;

struct heaps *heaps_new(struct sampler *sampler, const struct heaps_options *options);
void heaps_free(struct heaps *heaps);

// Takes the readings that growth is measured from.
bool heaps_mark(struct heaps *heaps, GError **error);
// The heaps now or, after a mark, their change. A process that cannot be read is left out, with a
// comment; it fails if that is all of them.
struct profile *heaps_read(struct heaps *heaps, GError **error);
// Whether any process has been read.
bool heaps_had_process(const struct heaps *heaps);

typedef struct heaps heaps_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(heaps_t, heaps_free)
