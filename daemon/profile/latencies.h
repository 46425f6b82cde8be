// How many requests took how long, in buckets that are 4% wide. Any two can be added up.
#pragma once

#include <stdint.h>

#include <glib.h>

#define LATENCY_BUCKETS 640 // from a microsecond to twelve days

struct latency_bucket {
    uint32_t index;
    double count;
};

// An array of those that are not empty, in order.
GArray *latencies_new(void);
void latencies_add(GArray *latencies, int64_t duration_ns, double count);
void latencies_add_bucket(GArray *latencies, struct latency_bucket bucket);
// The time within which that share of them ended, to 2%. It must not be empty.
int64_t latencies_percentile(const GArray *latencies, double share);
