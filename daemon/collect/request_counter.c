#include "collect/request_counter.h"

#include <math.h>
#include <stdatomic.h>

#include "profile/request_log.h"

struct request_counter {
    struct sampler *sampler;
    struct label_filter *filter;
    struct subscription *subscription;
    _Atomic int64_t from_ns;
    _Atomic int64_t to_ns;
    // The sampler's thread owns these:
    double count;
    bool is_uncounted;
};

static void count_request(const struct sample *sample, void *data)
{
    struct request_counter *counter = data;

    if (sample->time_ns < counter->from_ns || sample->time_ns >= counter->to_ns)
        return;
    counter->count += sample->request->count;
    counter->is_uncounted |= sample->request->is_uncounted;
}

struct request_counter *request_counter_start(struct sampler *sampler,
                                              const struct label_filter *filter)
{
    struct label_filter *own = request_filter_of(filter);
    int64_t from_ns;

    if (!own)
        return NULL;

    struct request_counter *counter = g_new0(struct request_counter, 1);
    counter->sampler = sampler;
    counter->filter = own;
    counter->subscription = sampler_subscribe(sampler,
                                              &(struct interest){.type = &requests_type,
                                                                 .filter = own,
                                                                 .duration_ns = INT64_MAX,
                                                                 .deliver = count_request,
                                                                 .data = counter,
                                                                 .is_patient = true},
                                              &from_ns);
    return counter;
}

void request_counter_set_window(struct request_counter *counter, int64_t from_ns, int64_t to_ns)
{
    counter->from_ns = from_ns;
    counter->to_ns = to_ns;
}

int64_t request_counter_finish(struct request_counter *counter)
{
    g_auto(outcome_t) outcome = sampler_unsubscribe(counter->sampler, counter->subscription);
    const int64_t count = counter->is_uncounted || outcome.lost ? 0 : llround(counter->count);

    label_filter_free(counter->filter);
    g_free(counter);
    return count;
}
