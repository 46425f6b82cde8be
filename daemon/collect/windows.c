#include "collect/windows.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory_budget.h"
#include "collect/capture.h"
#include "collect/figure_reader.h"
#include "profile/request_log.h"
#include "profile/version_log.h"

#define MIN_CLOCK_STEP_MS 1000
#define MIN_WINDOW_MS     50

struct windows {
    struct sampler *sampler;
    window_fn take;
    void *data;
    struct subscription *subscriptions[PROFILE_TYPE_COUNT];
    struct subscription *requests; // may be NULL
    struct figure_reader *figures; // may be NULL
    GThread *thread;

    GMutex turn; // held from a cut until its window has been taken
    GCond stop_asked;
    bool is_stopping;
    int64_t from_ns; // monotonic
    int64_t from_ms; // since the epoch

    // The sampler's thread owns these:
    struct profile *open[PROFILE_TYPE_COUNT];
    struct request_log *open_requests;
};

struct cut {
    struct windows *windows;
    struct window window;
    enum profile_kind kind; // the only one to copy, in a peek
    int64_t time_ns;
    int64_t time_ms;
};

static struct profile *new_profile(const struct windows *windows, enum profile_kind kind)
{
    const struct profile_type *type = &profile_types[kind];
    struct profile *profile = profile_new(&(struct profile_header){
        .type = type,
        .period = type->is_periodic ? sampler_period_ns(windows->sampler) : 1,
    });

    profile_scale_limits(profile, memory_budget_scale());
    return profile;
}

static void add_sample(const struct sample *sample, void *open)
{
    profile_add(*(struct profile **)open, sample);
}

static void add_request(const struct sample *sample, void *windows)
{
    request_log_add(((struct windows *)windows)->open_requests, sample);
}

static void swap_all(void *data)
{
    struct cut *cut = data;

    cut->time_ns = clock_now_ns();
    cut->time_ms = clock_epoch_ms();
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        cut->window.profiles[kind] = cut->windows->open[kind];
        if (cut->window.profiles[kind])
            cut->windows->open[kind] = new_profile(cut->windows, kind);
    }
    cut->window.records[RECORD_REQUESTS] = cut->windows->open_requests;
    if (cut->windows->open_requests)
        cut->windows->open_requests = request_log_new();
}

// A window in which the clock was set goes by the old one. Returns its length.
static int64_t measure(const struct windows *windows, struct cut *cut)
{
    const int64_t elapsed_ms = (cut->time_ns - windows->from_ns) / NS_PER_MS;
    const int64_t step_ms = cut->time_ms - windows->from_ms - elapsed_ms;

    cut->window.clock_step_ms = llabs(step_ms) >= MIN_CLOCK_STEP_MS ? step_ms : 0;
    return MAX(elapsed_ms + step_ms - cut->window.clock_step_ms, 1);
}

static void comment_on(const struct windows *windows, struct profile *profile, bool is_closed)
{
    struct subscription *subscription = windows->subscriptions[profile_header(profile)->type->kind];
    g_auto(outcome_t) outcome = sampler_outcome(windows->sampler, subscription, is_closed);

    if (outcome.crash && is_closed)
        log_line("%s", outcome.crash);
    outcome.had_process = false; // or one idle window would call a whole range idle
    capture_comment_on(profile, &outcome);
}

static struct figures *read_figures(struct windows *windows, int64_t length_ms, bool is_closed)
{
    return windows->figures ? figure_reader_read(windows->figures, length_ms, is_closed) : NULL;
}

// Of the window that ends with the cut, on the wall clock. NULL if no process had a version.
static struct version_log *read_versions(const struct windows *windows, const struct cut *cut,
                                         int64_t length_ms, bool is_closed)
{
    g_autoptr(version_log_t) seen = sampler_log_versions(windows->sampler, is_closed);
    g_autoptr(version_log_t) log = version_log_new();
    const int64_t from_ms = windows->from_ms;
    const int64_t to_ms = from_ms + length_ms;
    const int64_t shift_ms = to_ms - cut->time_ns / NS_PER_MS;

    for (guint i = 0; i < seen->spans->len; i++) {
        const struct version_span *span = version_log_span(seen, i);
        // The clocks' milliseconds do not begin together, which must leave no gap between windows.
        const bool was_running = span->from_ms <= windows->from_ns / NS_PER_MS;

        version_log_add(log, (struct version_span){
                                 span->labels,
                                 was_running ? from_ms : MAX(span->from_ms + shift_ms, from_ms),
                                 MIN(span->to_ms + shift_ms, to_ms)});
    }
    return log->spans->len ? g_steal_pointer(&log) : NULL;
}

static void close_window(struct windows *windows)
{
    struct cut cut = {.windows = windows};

    sampler_at_edge(windows->sampler, swap_all, &cut);

    const int64_t length_ms = measure(windows, &cut);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        struct profile *profile = cut.window.profiles[kind];
        if (!profile)
            continue;

        profile_set_window(profile, windows->from_ms * NS_PER_MS, length_ms * NS_PER_MS);
        comment_on(windows, profile, true);
    }

    struct request_log *requests = cut.window.records[RECORD_REQUESTS];
    if (requests)
        requests->duration_ms = length_ms;
    cut.window.records[RECORD_SLOW_PROFILES] = requests && requests->slow->len ? requests : NULL;
    cut.window.records[RECORD_FIGURES] = read_figures(windows, length_ms, true);
    cut.window.records[RECORD_VERSIONS] = read_versions(windows, &cut, length_ms, true);
    windows->from_ns = cut.time_ns;
    windows->from_ms = cut.time_ms;
    windows->take(&cut.window, windows->data);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++)
        profile_free(cut.window.profiles[kind]);
    figures_free(cut.window.records[RECORD_FIGURES]);
    version_log_free(cut.window.records[RECORD_VERSIONS]);
    request_log_free(requests);
}

static void *run(void *data)
{
    struct windows *windows = data;

    g_mutex_lock(&windows->turn);
    do {
        // Just past the mark, so that a window starts in its own ten seconds.
        const int64_t length_ms = WINDOW_MS - windows->from_ms % WINDOW_MS + 1;
        const int64_t end_ns = windows->from_ns + MAX(length_ms, MIN_WINDOW_MS) * NS_PER_MS;

        while (!windows->is_stopping &&
               clock_wait_until(&windows->stop_asked, &windows->turn, end_ns))
            continue;
        close_window(windows);
    } while (!windows->is_stopping);
    g_mutex_unlock(&windows->turn);
    return NULL;
}

static void subscribe(struct windows *windows, enum profile_kind kind)
{
    const struct interest interest = {.type = &profile_types[kind],
                                      .duration_ns = INT64_MAX,
                                      .deliver = add_sample,
                                      .data = &windows->open[kind],
                                      .is_patient = profile_types[kind].is_cpu_time};
    int64_t from_ns;

    windows->open[kind] = new_profile(windows, kind);
    windows->subscriptions[kind] = sampler_subscribe(windows->sampler, &interest, &from_ns);

    g_auto(outcome_t) outcome =
        sampler_outcome(windows->sampler, windows->subscriptions[kind], false);
    if (outcome.refusal && !profile_types[kind].is_cpu_time)
        log_line("warning: --always %s: %s", profile_types[kind].name, outcome.refusal);
}

static void subscribe_to_requests(struct windows *windows)
{
    const struct interest interest = {.type = &requests_type,
                                      .duration_ns = INT64_MAX,
                                      .deliver = add_request,
                                      .data = windows,
                                      .is_patient = true};
    int64_t from_ns;

    windows->open_requests = request_log_new();
    windows->requests = sampler_subscribe(windows->sampler, &interest, &from_ns);
}

struct windows *windows_start(struct sampler *sampler, const struct windows_options *options,
                              window_fn take, void *data)
{
    struct windows *windows = g_new(struct windows, 1);

    *windows = (struct windows){
        .sampler = sampler,
        .take = take,
        .data = data,
        .figures = options->meter ? figure_reader_new(sampler, options->meter) : NULL,
        .from_ns = clock_now_ns(),
        .from_ms = clock_epoch_ms()};
    g_mutex_init(&windows->turn);
    g_cond_init(&windows->stop_asked);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (options->kinds[kind])
            subscribe(windows, kind);
    }
    if (options->keeps_requests)
        subscribe_to_requests(windows);
    windows->thread = g_thread_new("windows", run, windows);
    return windows;
}

static void unsubscribe(const struct windows *windows, struct subscription *subscription)
{
    if (!subscription)
        return;

    struct outcome outcome = sampler_unsubscribe(windows->sampler, subscription);
    outcome_clear(&outcome);
}

void windows_stop(struct windows *windows)
{
    if (!windows)
        return;
    g_mutex_lock(&windows->turn);
    windows->is_stopping = true;
    g_cond_signal(&windows->stop_asked);
    g_mutex_unlock(&windows->turn);
    g_thread_join(windows->thread);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        unsubscribe(windows, windows->subscriptions[kind]);
        profile_free(windows->open[kind]);
    }
    unsubscribe(windows, windows->requests);
    request_log_free(windows->open_requests);
    g_clear_pointer(&windows->figures, figure_reader_free);
    g_cond_clear(&windows->stop_asked);
    g_mutex_clear(&windows->turn);
    g_free(windows);
}

bool windows_have(const struct windows *windows, enum profile_kind kind)
{
    return windows->subscriptions[kind] != NULL;
}

bool windows_have_requests(const struct windows *windows)
{
    return windows->requests != NULL;
}

static void copy_one(void *data)
{
    struct cut *cut = data;

    cut->time_ns = clock_now_ns();
    cut->time_ms = clock_epoch_ms();
    cut->window.profiles[cut->kind] = profile_copy(cut->windows->open[cut->kind]);
}

struct profile *windows_peek(struct windows *windows, enum profile_kind kind,
                             void (*meanwhile)(void *data), void *data)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) turn = g_mutex_locker_new(&windows->turn);
    struct cut cut = {.windows = windows, .kind = kind};

    meanwhile(data);
    if (!windows_have(windows, kind))
        return NULL;

    sampler_at_edge(windows->sampler, copy_one, &cut);

    struct profile *copy = cut.window.profiles[kind];
    // It is the present, by whichever clock the client has.
    const int64_t length_ms = measure(windows, &cut);
    profile_set_window(copy, (cut.time_ms - length_ms) * NS_PER_MS, length_ms * NS_PER_MS);
    comment_on(windows, copy, false);
    return copy;
}

static void copy_requests(void *data)
{
    struct cut *cut = data;

    cut->window.records[RECORD_REQUESTS] = request_log_new();
    request_log_merge(cut->window.records[RECORD_REQUESTS], cut->windows->open_requests);
}

static struct request_log *peek_requests(struct windows *windows, int64_t length_ms)
{
    struct cut cut = {.windows = windows};

    if (!windows->requests)
        return NULL;
    sampler_at_edge(windows->sampler, copy_requests, &cut);

    struct request_log *copy = cut.window.records[RECORD_REQUESTS];
    copy->duration_ms = length_ms;
    return copy;
}

struct open_record windows_peek_record(struct windows *windows, enum record_kind kind,
                                       void (*meanwhile)(void *data), void *data)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) turn = g_mutex_locker_new(&windows->turn);
    struct cut cut = {.time_ns = clock_now_ns(), .time_ms = clock_epoch_ms()};
    const int64_t length_ms = measure(windows, &cut);
    struct open_record open = {NULL, cut.time_ms - length_ms, cut.time_ms};

    meanwhile(data);
    if (kind == RECORD_FIGURES)
        open.record = read_figures(windows, length_ms, false);
    else if (kind == RECORD_VERSIONS)
        open.record = read_versions(windows, &cut, length_ms, false);
    else
        open.record = peek_requests(windows, length_ms);
    return open;
}
