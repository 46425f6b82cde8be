#include "profile/latencies.h"

#include <math.h>

#define LEAST_NS     1000.0
#define PER_DOUBLING 16

GArray *latencies_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct latency_bucket));
}

void latencies_add(GArray *latencies, int64_t duration_ns, double count)
{
    const double index = PER_DOUBLING * log2(MAX((double)duration_ns, LEAST_NS) / LEAST_NS);

    latencies_add_bucket(latencies,
                         (struct latency_bucket){(uint32_t)MIN(index, LATENCY_BUCKETS - 1), count});
}

void latencies_add_bucket(GArray *latencies, struct latency_bucket bucket)
{
    guint place = latencies->len;

    while (place > 0 &&
           g_array_index(latencies, struct latency_bucket, place - 1).index > bucket.index)
        place--;
    if (place > 0 &&
        g_array_index(latencies, struct latency_bucket, place - 1).index == bucket.index)
        g_array_index(latencies, struct latency_bucket, place - 1).count += bucket.count;
    else
        g_array_insert_val(latencies, place, bucket);
}

int64_t latencies_percentile(const GArray *latencies, double share)
{
    const struct latency_bucket *buckets = (const struct latency_bucket *)latencies->data;
    double left = 0;
    guint place = 0;

    for (guint i = 0; i < latencies->len; i++)
        left += buckets[i].count;
    for (left *= share; place + 1 < latencies->len && left > buckets[place].count; place++)
        left -= buckets[place].count;
    return llround(LEAST_NS * exp2((buckets[place].index + 0.5) / PER_DOUBLING));
}
