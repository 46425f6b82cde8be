#include "capture.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>

#include "clock.h"

struct capture {
    struct sampler *sampler;
    struct subscription *subscription;
    struct profile *profile; // the sampler's thread owns it while the subscription lasts
    _Atomic int64_t sample_count;
    int64_t from_ns;
    int64_t to_ns;
};

static void add_sample(const struct sample *sample, void *data)
{
    struct capture *capture = data;

    profile_add(capture->profile, sample);
    atomic_fetch_add_explicit(&capture->sample_count, sample->count, memory_order_relaxed);
}

struct capture *capture_start(struct sampler *sampler, const struct profile_type *type,
                              int64_t duration_ns, const struct label_filter *filter)
{
    struct capture *capture = g_new0(struct capture, 1);
    const struct profile_header header = {
        .type = type,
        .period = sampler_period_ns(sampler),
        .time_ns = clock_read_ns(CLOCK_REALTIME),
    };

    capture->sampler = sampler;
    capture->profile = profile_new(&header);
    capture->subscription = sampler_subscribe(
        sampler, &(struct interest){type->kind, filter, duration_ns, add_sample, capture},
        &capture->from_ns);
    capture->to_ns = capture->from_ns + MIN(duration_ns, INT64_MAX - capture->from_ns);
    return capture;
}

struct profile *capture_finish(struct capture *capture)
{
    const int64_t duration_ns = capture_elapsed_ns(capture);
    struct outcome outcome = sampler_unsubscribe(capture->sampler, capture->subscription);
    const uint64_t lost = outcome.lost;
    struct profile *profile = capture->profile;

    g_free(capture);
    outcome_clear(&outcome);
    profile_set_duration(profile, duration_ns);
    if (lost > 0)
        profile_add_comment(
            profile, "samples lost, of any process: %" PRIu64 "; if that is many, lower --rate",
            lost);
    if (profile_overflow_count(profile) > 0)
        profile_add_comment(profile,
                            "%" PRId64 " samples are counted under " FRAME_TRUNCATED
                            " because the profile reached its size limit; a shorter one helps",
                            profile_overflow_count(profile));
    return profile;
}

int64_t capture_sample_count(const struct capture *capture)
{
    return atomic_load_explicit(&capture->sample_count, memory_order_relaxed);
}

int64_t capture_elapsed_ns(const struct capture *capture)
{
    const int64_t now_ns = clock_now_ns();

    return MIN(now_ns, capture->to_ns) - capture->from_ns;
}

int capture_remaining_ms(const struct capture *capture)
{
    const int64_t remaining_ns = capture->to_ns - clock_now_ns();

    return remaining_ns <= 0 ? 0 : (int)MIN(remaining_ns / NS_PER_MS + 1, INT_MAX);
}
