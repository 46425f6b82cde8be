#include "collect/capture.h"

#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"
#include "collect/request_counter.h"

// Under this share of one core, a CPU profile says little of where a program's time goes.
#define NEARLY_IDLE_SHARE 0.05
// How far a claim runs ahead of its profile, since each change reads the resident size.
#define CLAIM_STEP (INT64_C(128) << 10)

struct capture {
    struct capture_options options;
    struct sampler *sampler;
    struct subscription *subscription;
    struct request_counter *requests; // may be NULL
    struct profile *profile;          // the sampler's thread owns it while the subscription lasts
    int64_t covered_bytes;            // how large that may grow within the claim
    GError *_Atomic shortage;         // once set, there is no profile
    _Atomic int64_t count;
    _Atomic int64_t weight;
    int64_t from_ns;
    int64_t to_ns;
    int64_t from_epoch_ns;
};

// The profile is freed at once, so that the captures beside it find room and can go on.
static void grow_claim(struct capture *capture)
{
    const struct capture_options *options = &capture->options;
    const int64_t used = (int64_t)profile_memory(capture->profile);
    GError *error = NULL;

    if (used <= capture->covered_bytes)
        return;
    capture->covered_bytes = used + CLAIM_STEP;

    // Its encoder's needs grow by a few times as much.
    const int64_t ahead = format_memory(options->format, capture->profile) + 4 * CLAIM_STEP;
    if (memory_claim_stretch(options->claim, used, ahead, &error))
        return;
    g_clear_pointer(&capture->profile, profile_free);
    memory_claim_clear(options->claim);
    capture->shortage = error;
}

static void add_sample(const struct sample *sample, void *data)
{
    struct capture *capture = data;

    if (!capture->profile)
        return;
    profile_add(capture->profile, sample);
    if (capture->options.claim)
        grow_claim(capture);
    atomic_fetch_add_explicit(&capture->count, sample->count, memory_order_relaxed);
    atomic_fetch_add_explicit(&capture->weight, sample->weight, memory_order_relaxed);
}

bool capture_check_native(const struct profile_type *type, GError **error)
{
    if (!type->is_cpu_time)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "native frames are for type cpu, not %s",
                    type->name);
    return type->is_cpu_time;
}

struct capture *capture_start(struct sampler *sampler, const struct capture_options *options)
{
    struct capture *capture = g_new0(struct capture, 1);
    const struct profile_header header = {
        .type = options->type,
        .period = options->type->is_periodic ? sampler_period_ns(sampler) : 1,
    };
    const struct interest interest = {
        .type = options->type,
        .filter = options->filter,
        .miss = options->miss,
        .duration_ns = options->duration_ns,
        .deliver = add_sample,
        .data = capture,
        .wants_native = options->wants_native,
        .is_one_window = true,
    };

    capture->options = *options;
    capture->sampler = sampler;
    capture->covered_bytes = CLAIM_STEP;
    capture->profile = profile_new(&header);
    if (options->keeps_timeline)
        profile_keep_timeline(capture->profile);
    if (options->counts_requests)
        capture->requests = request_counter_start(sampler, options->filter);
    capture->subscription = sampler_subscribe(sampler, &interest, &capture->from_ns);
    capture->to_ns = capture->from_ns + MIN(options->duration_ns, INT64_MAX - capture->from_ns);
    if (capture->requests)
        request_counter_set_window(capture->requests, capture->from_ns, capture->to_ns);
    capture->from_epoch_ns = clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - capture->from_ns);
    return capture;
}

static bool check_refusal(const struct capture *capture, const char *refusal, GError **error)
{
    if (refusal)
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "type %s is not available: %s",
                    capture->options.type->name, refusal);
    return refusal == NULL;
}

bool capture_check(const struct capture *capture, GError **error)
{
    g_auto(outcome_t) outcome = sampler_outcome(capture->sampler, capture->subscription, false);

    return check_refusal(capture, outcome.refusal, error);
}

void capture_comment_on(struct profile *profile, const struct outcome *outcome)
{
    const struct profile_type *type = profile_header(profile)->type;

    for (guint i = 0; i < outcome->notes->len; i++)
        profile_add_comment(profile, "%s", (const char *)outcome->notes->pdata[i]);
    if (outcome->lost > 0)
        profile_add_comment(profile, "samples lost, of any process: %" PRIu64 "; %s", outcome->lost,
                            type->is_cpu_time ? "if that is many, lower --rate"
                                              : "the counts may be too low");
    if (type->is_cpu_time && outcome->had_process &&
        (double)profile_total_weight(profile) <
            NEARLY_IDLE_SHARE * (double)profile_header(profile)->duration_ns)
        profile_add_comment(profile, "Ruby used almost no CPU; to see where it waits, use "
                                     "--type wall (in a URL, type=wall)");
    if (profile_overflow_count(profile) > 0)
        profile_add_comment(profile,
                            "%" PRId64 " %ss are counted under " FRAME_TRUNCATED
                            " because the profile reached its size limit; a shorter one helps",
                            profile_overflow_count(profile), type->event);
}

struct profile *capture_finish(struct capture *capture, struct outcome *outcome, GError **error)
{
    *outcome = sampler_unsubscribe(capture->sampler, capture->subscription);

    const int64_t duration_ns = MIN(outcome->ended_ns, capture->to_ns) - capture->from_ns;
    const int64_t requests = capture->requests ? request_counter_finish(capture->requests) : 0;
    struct profile *profile = capture->profile;

    if (!profile) {
        g_propagate_error(error, capture->shortage);
        g_free(capture);
        return NULL;
    }
    profile_set_window(profile, capture->from_epoch_ns, duration_ns);
    profile_start_timeline_at(profile, capture->from_ns);
    profile_add_extent(profile, EXTENT_REQUESTS, requests, false);
    capture_comment_on(profile, outcome);
    if (!check_refusal(capture, outcome->refusal, error))
        g_clear_pointer(&profile, profile_free);
    g_free(capture);
    return profile;
}

void capture_abandon(struct capture *capture)
{
    g_auto(outcome_t) outcome = {0};

    profile_free(capture_finish(capture, &outcome, NULL));
}

bool capture_lacks_memory(const struct capture *capture)
{
    return capture->shortage != NULL;
}

bool capture_has_samples(const struct capture *capture)
{
    return capture->count > 0 || capture->weight > 0;
}

char *capture_quantity(const struct capture *capture)
{
    return profile_type_quantity(capture->options.type, capture->count, capture->weight);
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
