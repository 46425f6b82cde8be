#include "sampler/sampler.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "kernel/cpus.h"
#include "sampler/call_queue.h"
#include "sampler/cpu/native_frames.h"
#include "sampler/probes/probing.h"
#include "sampler/reports.h"
#include "sampler/scope.h"
#include "sampler/subscriptions.h"
#include "sampler/targets.h"
#include "sampler/wall/wall.h"

// The kernel wakes us sooner for a frame that it has not seen before.
#define DRAIN_INTERVAL_NS   (200 * NS_PER_MS)
#define PATIENT_INTERVAL_NS NS_PER_SECOND
// News of processes is let pile up for this long, so that a busy host cannot keep us awake.
// A launched command's boot must show, and a fork must be probed soon, hence less of it then.
#define HOST_NEWS_REST_NS   (20 * NS_PER_MS)
#define SCOPED_NEWS_REST_NS (3 * NS_PER_MS)
#define LAUNCH_NS           NS_PER_SECOND
// A window opens even if some probes take longer than this to go in.
#define MAX_ATTACH_NS (10 * NS_PER_SECOND)

struct sampler {
    int64_t period_ns;
    bool scoped;
    struct call_queue *queue;
    GThread *thread;

    // The rest belongs to that thread.
    struct kernel *kernel;
    struct cpus *cpus;
    struct targets *targets;
    struct probing *probing;
    struct wall *wall;
    struct native_frames *natives;
    struct ruby_stack *stack;
    GPtrArray *subscriptions;
    struct sampler_totals totals; // but for what the kernel counts
    int64_t survey_due_ns;
    bool warned_of_lost_forks;
    bool stopping;
};

// What a call from another thread takes and brings back.
struct request {
    struct sampler *sampler;
    struct subscription *subscription;
    int64_t deadline_ns;
    bool has_natives;
    struct symbols *kernel_symbols;
    bool starts_anew;
    struct outcome outcome;
    void (*function)(void *data);
    void *data;
    GPtrArray *reports;
    struct sampler_totals totals;
};

static void count_sample(struct sampler_totals *totals, uint32_t flaws)
{
    totals->taken++;
    totals->truncated += (flaws & FLAW_TRUNCATED) != 0;
    totals->unnamed_unreadable += (flaws & FLAW_UNREADABLE) != 0;
    totals->unnamed_torn += (flaws & FLAW_TORN) != 0;
    totals->unnamed_code_gone += (flaws & FLAW_CODE_GONE) != 0;
}

static void on_raw_sample(const struct raw_sample *raw, void *data)
{
    struct sampler *sampler = data;
    struct target *target = targets_find(sampler->targets, raw);
    struct sample sample = {.count = raw->periods, .weight = raw->periods * sampler->period_ns};

    if (!target) {
        sampler->totals.lost_process_gone++;
        return;
    }
    target_name_cpu_sample(target, targets_find_parent(sampler->targets, raw), raw, sampler->stack,
                           &sample);
    native_frames_add(sampler->natives, target, raw, &sample);
    count_sample(&sampler->totals, sampler->stack->flaws);
    subscriptions_deliver(sampler->subscriptions, &profile_types[PROFILE_CPU], &sample);
    for (uint32_t i = 0; raw->gc != RAW_GC_NONE && i < raw->periods; i++)
        probing_take_gc_sample(sampler->probing, target, raw);
}

static void warn_of_lost_forks(struct sampler *sampler)
{
    if (sampler->warned_of_lost_forks || !kernel_counters(sampler->kernel).registrations_lost)
        return;
    sampler->warned_of_lost_forks = true;
    log_line("warning: there are more processes than the kernel's maps hold; some are not sampled");
}

static void leave_out_if_refused(struct target *target, void *subscriptions)
{
    if (target->status == PROCESS_UNSUPPORTED || target->status == PROCESS_UNREADABLE)
        subscriptions_leave_out(subscriptions, labeller_of_late(target->labeller, &target->ruby),
                                target->reason);
}

// Returns when there will be more to do. With `edge_ns`, nothing from before the time that it is
// set to is kept back.
static int64_t catch_up_to(struct sampler *sampler, int64_t *edge_ns)
{
    int64_t now = clock_now_ns();

    warn_of_lost_forks(sampler);
    cpus_update(sampler->cpus, now);
    kernel_drain(sampler->kernel);

    int64_t due = targets_update(sampler->targets);
    if (edge_ns || now >= sampler->survey_due_ns) {
        sampler->survey_due_ns = now + SUBSCRIPTIONS_SURVEY_NS;
        targets_each(sampler->targets, leave_out_if_refused, sampler->subscriptions);
    }
    native_frames_update(sampler->natives, edge_ns != NULL, now);

    const int64_t probes_due = probing_update(sampler->probing, edge_ns != NULL, &now);
    const int64_t wall_due = wall_update(sampler->wall, edge_ns != NULL, now);

    if (edge_ns)
        *edge_ns = now;
    due = MIN(MIN(due, wall_due), MIN(probes_due, cpus_due_ns(sampler->cpus)));
    if (!targets_any(sampler->targets))
        return due;
    return MIN(due, now + (subscriptions_are_patient(sampler->subscriptions) ? PATIENT_INTERVAL_NS
                                                                             : DRAIN_INTERVAL_NS));
}

static int64_t catch_up(struct sampler *sampler)
{
    return catch_up_to(sampler, NULL);
}

static int64_t news_rest_ns(const struct sampler *sampler, int64_t age_ns)
{
    const bool is_watched = sampler->scoped && (age_ns < LAUNCH_NS ||
                                                !subscriptions_are_patient(sampler->subscriptions));

    return is_watched || probing_is_active(sampler->probing) ? SCOPED_NEWS_REST_NS
                                                             : HOST_NEWS_REST_NS;
}

static void *run(void *data)
{
    enum {
        CALLS,
        SAMPLES,
        NEWS,
        PROBES,
        SOURCES
    };
    struct sampler *sampler = data;
    const int64_t started_ns = clock_now_ns();
    int64_t news_ns = 0;

    while (!sampler->stopping) {
        const int64_t due = catch_up(sampler);
        const int64_t now = clock_now_ns();
        const int64_t rest_until = news_ns + news_rest_ns(sampler, now - started_ns);
        const bool resting = now < rest_until;
        const int64_t wait = MAX((resting ? MIN(due, rest_until) : due) - now, 0);
        const struct timespec timeout = {wait / NS_PER_SECOND, wait % NS_PER_SECOND};
        struct pollfd sources[SOURCES] = {
            [CALLS] = {.fd = call_queue_fd(sampler->queue), .events = POLLIN},
            [SAMPLES] = {.fd = kernel_fd(sampler->kernel), .events = POLLIN},
            [NEWS] = {.fd = resting ? -1 : cpus_news_fd(sampler->cpus), .events = POLLIN},
            [PROBES] = {.fd = probing_fd(sampler->probing), .events = POLLIN},
        };

        ppoll(sources, SOURCES, &timeout, NULL);
        if (sources[NEWS].revents)
            news_ns = clock_now_ns();
        if (sources[CALLS].revents)
            call_queue_serve(sampler->queue);
    }
    return NULL;
}

// Signals are for the program's main thread.
static void start_thread(struct sampler *sampler)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    sampler->thread = g_thread_new("sampler", run, sampler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

// So that the first listing already says which Rubies are refused.
static void settle(struct sampler *sampler)
{
    const int64_t deadline = clock_now_ns() + NS_PER_SECOND;

    catch_up(sampler);
    while (targets_await_verdict(sampler->targets) && clock_now_ns() < deadline) {
        g_usleep(G_TIME_SPAN_MILLISECOND);
        catch_up(sampler);
    }
}

// Each process takes one and, without multi-links, two more for each site that is probed.
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

struct sampler *sampler_start(const struct sampler_options *options, GError **error)
{
    g_autoptr(sampler_t) sampler = g_new0(struct sampler, 1);

    raise_descriptor_limit();
    sampler->period_ns = NS_PER_SECOND / options->rate_hz;
    sampler->scoped = options->root_count > 0;
    sampler->subscriptions = g_ptr_array_new();
    sampler->stack = ruby_stack_new();
    sampler->queue = call_queue_new(error);
    if (!sampler->queue)
        return NULL;
    sampler->kernel =
        kernel_load(sampler->scoped, sampler->period_ns, on_raw_sample, sampler, error);
    if (!sampler->kernel)
        return NULL;
    sampler->targets = targets_new(sampler->kernel);
    sampler->probing =
        probing_new(sampler->kernel, sampler->targets, sampler->subscriptions, options);
    sampler->wall =
        wall_new(sampler->kernel, sampler->targets, sampler->subscriptions, sampler->period_ns);
    sampler->natives = native_frames_new(sampler->kernel, sampler->targets, sampler->subscriptions);
    scope_seed(sampler->kernel, options->roots, options->root_count);
    sampler->cpus = cpus_cover(sampler->kernel, &targets_listener, sampler->targets, error);
    if (!sampler->cpus)
        return NULL;
    settle(sampler);
    start_thread(sampler);
    return g_steal_pointer(&sampler);
}

static void stop(void *data)
{
    ((struct sampler *)data)->stopping = true;
}

void sampler_stop(struct sampler *sampler)
{
    if (!sampler)
        return;
    if (sampler->thread) {
        call_queue_run(sampler->queue, stop, sampler);
        g_thread_join(sampler->thread);
    }
    cpus_free(sampler->cpus);
    native_frames_free(sampler->natives);
    wall_free(sampler->wall);
    probing_free(sampler->probing);
    targets_free(sampler->targets);
    kernel_unload(sampler->kernel);
    call_queue_free(sampler->queue);
    ruby_stack_free(sampler->stack);
    g_ptr_array_unref(sampler->subscriptions);
    g_free(sampler);
}

int64_t sampler_period_ns(const struct sampler *sampler)
{
    return sampler->period_ns;
}

static uint64_t samples_lost(const struct sampler *sampler)
{
    return kernel_counters(sampler->kernel).samples_lost + sampler->totals.lost_process_gone +
           probing_lost(sampler->probing);
}

static void subscribe(void *data)
{
    struct request *request = data;
    int64_t now_ns;

    g_ptr_array_add(request->sampler->subscriptions, request->subscription);
    request->has_natives = native_frames_are_prepared(request->sampler->natives);
    catch_up_to(request->sampler, &now_ns);
}

static void prepare_natives(void *data)
{
    const struct request *request = data;

    native_frames_prepare(request->sampler->natives, request->kernel_symbols);
}

static void open_window_if_ready(void *data)
{
    const struct request *request = data;
    struct subscription *subscription = request->subscription;
    int64_t now_ns;

    if (!probing_is_ready(request->sampler->probing) && clock_now_ns() < request->deadline_ns)
        return;
    catch_up_to(request->sampler, &now_ns);
    subscription->lost_before = samples_lost(request->sampler);
    subscription->from_ns = now_ns;
    subscription->to_ns = subscription->from_ns + MIN(subscription->interest.duration_ns,
                                                      INT64_MAX - subscription->from_ns);
}

struct subscription *sampler_subscribe(struct sampler *sampler, const struct interest *interest,
                                       int64_t *from_ns)
{
    struct request request = {.sampler = sampler,
                              .subscription = subscription_new(interest, sampler->period_ns)};

    if (interest->type == &profile_types[PROFILE_WALL]) {
        wall_load(sampler->wall);
    } else if (interest->type != &profile_types[PROFILE_CPU]) {
        probing_load(sampler->probing, interest->type);
        request.deadline_ns = clock_now_ns() + MAX_ATTACH_NS;
    }
    call_queue_run(sampler->queue, subscribe, &request);
    if (interest->wants_native && !request.has_natives) {
        request.kernel_symbols = symbols_of_kernel();
        call_queue_run(sampler->queue, prepare_natives, &request);
    }
    while (call_queue_run(sampler->queue, open_window_if_ready, &request),
           request.subscription->from_ns == INT64_MAX)
        g_usleep(2 * G_TIME_SPAN_MILLISECOND);
    *from_ns = request.subscription->from_ns;
    return request.subscription;
}

static void cover_cpu(struct target *target, void *subscriptions)
{
    if (target->status == PROCESS_PROFILING)
        subscriptions_cover(subscriptions, &profile_types[PROFILE_CPU],
                            labeller_of_late(target->labeller, &target->ruby), NULL);
}

static void take_outcome(void *data)
{
    struct request *request = data;
    const struct sampler *sampler = request->sampler;
    const uint64_t lost = samples_lost(sampler);

    if (request->subscription->interest.type == &profile_types[PROFILE_CPU] &&
        !request->subscription->had_process)
        targets_each(sampler->targets, cover_cpu, sampler->subscriptions);
    request->outcome = subscription_outcome(request->subscription, lost);
    if (request->starts_anew)
        subscription_start_anew(request->subscription, lost);
}

struct outcome sampler_outcome(struct sampler *sampler, struct subscription *subscription,
                               bool starts_anew)
{
    struct request request = {
        .sampler = sampler, .subscription = subscription, .starts_anew = starts_anew};

    call_queue_run(sampler->queue, take_outcome, &request);
    return request.outcome;
}

static void unsubscribe(void *data)
{
    struct request *request = data;
    struct subscription *subscription = request->subscription;
    int64_t now_ns;

    catch_up_to(request->sampler, &now_ns);
    take_outcome(request);
    request->outcome.ended_ns = now_ns;
    g_ptr_array_remove_fast(request->sampler->subscriptions, subscription);
    if (subscription->interest.type != &profile_types[PROFILE_CPU] ||
        subscription->interest.wants_native)
        catch_up_to(request->sampler, &now_ns); // takes its probes out
}

struct outcome sampler_unsubscribe(struct sampler *sampler, struct subscription *subscription)
{
    struct request request = {.sampler = sampler, .subscription = subscription};

    call_queue_run(sampler->queue, unsubscribe, &request);
    subscription_free(subscription);
    return request.outcome;
}

static void call_at_edge(void *data)
{
    const struct request *request = data;
    int64_t now_ns;

    catch_up_to(request->sampler, &now_ns);
    request->function(request->data);
}

void sampler_at_edge(struct sampler *sampler, void (*function)(void *data), void *data)
{
    call_queue_run(sampler->queue, call_at_edge,
                   &(struct request){.sampler = sampler, .function = function, .data = data});
}

static void read_totals(void *data)
{
    struct request *request = data;

    catch_up(request->sampler);
    request->totals = request->sampler->totals;
    request->totals.lost_ring_full = kernel_counters(request->sampler->kernel).samples_lost;
}

struct sampler_totals sampler_totals(struct sampler *sampler)
{
    struct request request = {.sampler = sampler};

    call_queue_run(sampler->queue, read_totals, &request);
    return request.totals;
}

const char *process_status_name(enum process_status status)
{
    static const char *const names[] = {
        [PROCESS_PROFILING] = "profiling",
        [PROCESS_STARTING] = "starting",
        [PROCESS_UNSUPPORTED] = "unsupported",
        [PROCESS_UNREADABLE] = "unreadable",
    };

    return names[status];
}

static void list_processes(void *data)
{
    struct request *request = data;

    catch_up(request->sampler);
    request->reports = reports_make(request->sampler->targets);
}

GPtrArray *sampler_list_processes(struct sampler *sampler)
{
    struct request request = {.sampler = sampler};

    call_queue_run(sampler->queue, list_processes, &request);
    return request.reports;
}

bool sampler_scope_is_alive(struct sampler *sampler)
{
    return !sampler->scoped || scope_is_alive(sampler->kernel);
}
