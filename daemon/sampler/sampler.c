#include "sampler/sampler.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "kernel/cpus.h"
#include "process/procfs.h"
#include "process/workers.h"
#include "profile/request.h"
#include "sampler/call_queue.h"
#include "sampler/guarded_thread.h"
#include "sampler/reports.h"
#include "sampler/scope.h"
#include "sampler/source.h"

// The kernel wakes us sooner for a frame that it has not seen before.
#define DRAIN_INTERVAL_NS   (200 * NS_PER_MS)
#define PATIENT_INTERVAL_NS NS_PER_SECOND
// News of processes is let pile up for this long, so that a busy host cannot keep us awake.
// A launched command's boot must show, and a fork must be probed soon, hence less of it then.
#define HOST_NEWS_REST_NS   (20 * NS_PER_MS)
#define SCOPED_NEWS_REST_NS (3 * NS_PER_MS)
#define LAUNCH_NS           NS_PER_SECOND
// A window opens even if some source takes longer than this to be ready.
#define MAX_ATTACH_NS (10 * NS_PER_SECOND)
// How long a start waits to learn which Rubies are refused, and what the named processes are.
#define VERDICT_NS      NS_PER_SECOND
#define OPENING_NS      (30 * NS_PER_SECOND)
#define LISTING_WAIT_NS (500 * NS_PER_MS)
#define NICENESS        (-10)

struct sampler {
    struct sampler_options options;
    int64_t started_ns;
    struct call_queue *queue;
    struct guarded_thread *thread;
    void *states[MAX_SOURCES];

    // The rest belongs to that thread.
    struct source_context context;
    struct cpus *cpus;
    GPtrArray *subscriptions;
    struct sampler_totals totals; // but for what the kernel counts
    int64_t survey_due_ns;
    bool wants_quick_news;
    bool warned_of_lost_forks;
    bool stopping;
};

// What a call from another thread takes and brings back.
struct request {
    struct sampler *sampler;
    struct subscription *subscription;
    int64_t deadline_ns;
    bool starts_anew;
    struct outcome outcome;
    void (*function)(void *data);
    void *data;
    GPtrArray *reports;
    struct sampler_totals totals;
    pid_t pid;
    struct ruby_vm *vm;
    bool is_stalled;
    bool is_settled;
    bool is_finished;
};

static void on_raw_sample(const struct raw_sample *raw, void *data)
{
    struct sampler *sampler = data;
    struct target *target = targets_find(sampler->context.targets, raw);

    sampler->totals.lost_process_gone += !target;
    for (size_t i = 0; target && sources[i]; i++) {
        if (sources[i]->take_tick)
            sources[i]->take_tick(sampler->states[i], target, raw);
    }
}

static void warn_of_lost_forks(struct sampler *sampler)
{
    if (sampler->warned_of_lost_forks ||
        !kernel_counters(sampler->context.kernel).registrations_lost)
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

// Returns when there will be more to do.
static int64_t take_turn(struct sampler *sampler, struct turn *turn)
{
    struct targets *targets = sampler->context.targets;

    warn_of_lost_forks(sampler);
    turn->now_ns = clock_now_ns();
    cpus_update(sampler->cpus, turn->now_ns);
    kernel_drain(sampler->context.kernel);

    int64_t due = targets_update(targets);
    if (turn->is_edge || turn->now_ns >= sampler->survey_due_ns) {
        sampler->survey_due_ns = turn->now_ns + SUBSCRIPTIONS_SURVEY_NS;
        targets_each(targets, leave_out_if_refused, sampler->subscriptions);
    }
    turn->now_ns = clock_now_ns();
    for (size_t i = 0; sources[i]; i++) {
        const int64_t source_due = sources[i]->update(sampler->states[i], turn);
        due = MIN(due, source_due);
    }
    sampler->wants_quick_news = turn->wants_quick_news;
    due = MIN(due, cpus_due_ns(sampler->cpus));
    if (!targets_any(targets))
        return due;
    return MIN(due, turn->now_ns + (subscriptions_are_patient(sampler->subscriptions)
                                        ? PATIENT_INTERVAL_NS
                                        : DRAIN_INTERVAL_NS));
}

static int64_t catch_up(struct sampler *sampler)
{
    return take_turn(sampler, &(struct turn){0});
}

// Nothing from before the time that it returns is kept back.
static int64_t reach_edge(struct sampler *sampler)
{
    struct turn turn = {.is_edge = true};

    take_turn(sampler, &turn);
    return turn.now_ns;
}

static int64_t news_rest_ns(const struct sampler *sampler, int64_t now_ns)
{
    const bool is_watched =
        sampler->options.root_count && (now_ns - sampler->started_ns < LAUNCH_NS ||
                                        !subscriptions_are_patient(sampler->subscriptions));

    return is_watched || sampler->wants_quick_news ? SCOPED_NEWS_REST_NS : HOST_NEWS_REST_NS;
}

enum {
    WAKER_CALLS,
    WAKER_SAMPLES,
    WAKER_NEWS,
    WAKER_OPENINGS,
    WAKER_FIRST_SOURCE,
    WAKERS = WAKER_FIRST_SOURCE + MAX_SOURCES
};

// Returns how many.
static nfds_t list_wakers(const struct sampler *sampler, bool with_news,
                          struct pollfd wakers[WAKERS])
{
    nfds_t count = WAKER_FIRST_SOURCE;

    wakers[WAKER_CALLS].fd = call_queue_fd(sampler->queue);
    wakers[WAKER_SAMPLES].fd = kernel_fd(sampler->context.kernel);
    wakers[WAKER_NEWS].fd = with_news ? cpus_news_fd(sampler->cpus) : -1;
    wakers[WAKER_OPENINGS].fd =
        targets_are_opening(sampler->context.targets) ? targets_fd(sampler->context.targets) : -1;
    for (size_t i = 0; sources[i]; i++) {
        if (sources[i]->fd)
            wakers[count++].fd = sources[i]->fd(sampler->states[i]);
    }
    for (nfds_t i = 0; i < count; i++)
        wakers[i].events = POLLIN;
    return count;
}

static void count_stall(const struct targets *targets, pid_t pid)
{
    const struct target *target = targets_by_pid(targets, pid);

    if (target)
        read_account_note_stall(target->ruby.memory.account, pid);
}

static void run(struct guarded_thread *thread, bool is_successor, void *data)
{
    struct sampler *sampler = data;
    struct targets *targets = sampler->context.targets;
    int64_t news_ns = 0;

    if (is_successor) {
        const struct guarded_stall stall = guarded_thread_last_stall(thread);

        count_stall(targets, stall.pid);
        targets_resume(targets, stall.lasted_ns);
        call_queue_serve(sampler->queue);
    }
    while (!sampler->stopping) {
        const int64_t due = catch_up(sampler);
        const int64_t now = clock_now_ns();
        const int64_t rest_until = news_ns + news_rest_ns(sampler, now);
        const bool resting = now < rest_until;
        const int64_t wait = MAX((resting ? MIN(due, rest_until) : due) - now, 0);
        const struct timespec timeout = {wait / NS_PER_SECOND, wait % NS_PER_SECOND};
        struct pollfd wakers[WAKERS] = {0};

        guarded_thread_set_watched(thread, targets_any(targets) || targets_are_opening(targets));
        ppoll(wakers, list_wakers(sampler, !resting, wakers), &timeout, NULL);
        if (wakers[WAKER_NEWS].revents)
            news_ns = clock_now_ns();
        if (wakers[WAKER_CALLS].revents)
            call_queue_serve(sampler->queue);
    }
}

static void check_settled(void *data)
{
    struct request *request = data;
    const struct sampler *sampler = request->sampler;
    const struct targets *targets = sampler->context.targets;

    if (targets_are_opening(targets) && !request->deadline_ns)
        request->is_settled = clock_now_ns() - sampler->started_ns >
                              (sampler->options.root_count ? OPENING_NS : 2 * VERDICT_NS);
    else if (!request->deadline_ns)
        request->deadline_ns = clock_now_ns() + VERDICT_NS;
    if (request->deadline_ns)
        request->is_settled =
            !targets_await_verdict(targets) || clock_now_ns() >= request->deadline_ns;
}

// So that the first listing already has the Rubies that run, and says which are refused.
static void settle(struct sampler *sampler)
{
    struct request request = {.sampler = sampler};
    sigset_t pending;

    while (call_queue_run(sampler->queue, check_settled, &request),
           !request.is_settled && sigpending(&pending) == 0 && !sigismember(&pending, SIGTERM) &&
               !sigismember(&pending, SIGINT))
        g_usleep(G_TIME_SPAN_MILLISECOND);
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

static struct sampler *start(const struct sampler_options *options, GError **error)
{
    for (size_t i = 0; sources[i]; i++) {
        if (sources[i]->prepare)
            sources[i]->prepare(options);
    }
    if (!workers_start(error))
        return NULL;

    g_autoptr(sampler_t) sampler = g_new0(struct sampler, 1);
    struct source_context *context = &sampler->context;
    sampler->options = *options;
    sampler->subscriptions = g_ptr_array_new();
    *context = (struct source_context){.subscriptions = sampler->subscriptions,
                                       .options = &sampler->options,
                                       .period_ns = NS_PER_SECOND / options->rate_hz,
                                       .totals = &sampler->totals};
    sampler->queue = call_queue_new(error);
    if (sampler->queue)
        context->kernel =
            kernel_load(options->root_count > 0, context->period_ns, on_raw_sample, sampler, error);
    if (context->kernel)
        context->targets = targets_new(context->kernel, error);
    if (!context->targets)
        return NULL;
    for (size_t i = 0; sources[i]; i++)
        sampler->states[i] = sources[i]->create(context);
    scope_seed(context->kernel, options->roots, options->root_count);
    sampler->cpus = cpus_cover(context->kernel, &targets_listener, context->targets, error);
    if (!sampler->cpus)
        return NULL;
    sampler->started_ns = clock_now_ns();
    sampler->thread = guarded_thread_start("sampler", run, sampler);
    settle(sampler);
    return g_steal_pointer(&sampler);
}

// Beside dozens of busy workers in its own control group, an equal share of the CPU would not even
// empty the ring. So the sampler's threads and workers, which budgets keep in bounds, inherit a
// higher priority if we may have one. A niceness that the user chose stands.
struct sampler *sampler_start(const struct sampler_options *options, GError **error)
{
    const bool is_raised =
        getpriority(PRIO_PROCESS, 0) == 0 && setpriority(PRIO_PROCESS, 0, NICENESS) == 0;

    raise_descriptor_limit();

    struct sampler *sampler = start(options, error);
    if (is_raised)
        setpriority(PRIO_PROCESS, 0, 0);
    return sampler;
}

static void stop(void *data)
{
    ((struct sampler *)data)->stopping = true;
}

void sampler_stop(struct sampler *sampler)
{
    if (!sampler)
        return;
    workers_interrupt();
    if (sampler->thread) {
        call_queue_run(sampler->queue, stop, sampler);
        guarded_thread_join(sampler->thread);
    }
    cpus_free(sampler->cpus);
    for (size_t i = MAX_SOURCES; i-- > 0;) {
        if (sampler->states[i])
            sources[i]->destroy(sampler->states[i]);
    }
    targets_free(sampler->context.targets);
    kernel_unload(sampler->context.kernel);
    call_queue_free(sampler->queue);
    workers_stop();
    g_ptr_array_unref(sampler->subscriptions);
    g_free(sampler);
}

int64_t sampler_period_ns(const struct sampler *sampler)
{
    return sampler->context.period_ns;
}

static uint64_t samples_lost(const struct sampler *sampler)
{
    uint64_t lost =
        kernel_counters(sampler->context.kernel).samples_lost + sampler->totals.lost_process_gone;

    for (size_t i = 0; sources[i]; i++)
        lost += sources[i]->lost ? sources[i]->lost(sampler->states[i]) : 0;
    return lost;
}

static void subscribe(void *data)
{
    const struct request *request = data;

    g_ptr_array_add(request->sampler->subscriptions, request->subscription);
}

static void do_nothing(void *data G_GNUC_UNUSED)
{
}

static void open_window_if_ready(void *data)
{
    const struct request *request = data;
    struct subscription *subscription = request->subscription;
    const size_t index = source_index_of(subscription->interest.type);

    if (sources[index]->is_ready && !sources[index]->is_ready(request->sampler->states[index]) &&
        clock_now_ns() < request->deadline_ns)
        return;

    const int64_t now_ns = reach_edge(request->sampler);
    subscription->lost_before = samples_lost(request->sampler);
    subscription->from_ns = now_ns;
    subscription->to_ns = now_ns + MIN(subscription->interest.duration_ns, INT64_MAX - now_ns);
}

struct subscription *sampler_subscribe(struct sampler *sampler, const struct interest *interest,
                                       int64_t *from_ns)
{
    struct request request = {
        .sampler = sampler, .subscription = subscription_new(interest, sampler->context.period_ns)};

    if (sampler->options.extension_socket && interest->type->with_extension)
        request.subscription->interest.type = interest->type->with_extension;

    const size_t index = source_index_of(request.subscription->interest.type);
    call_queue_run(sampler->queue, subscribe, &request);
    if (sources[index]->load)
        sources[index]->load(sampler->states[index], interest);
    request.deadline_ns = clock_now_ns() + MAX_ATTACH_NS;
    sampler_at_edge(sampler, do_nothing, NULL);
    while (call_queue_run(sampler->queue, open_window_if_ready, &request),
           request.subscription->from_ns == INT64_MAX)
        g_usleep(2 * G_TIME_SPAN_MILLISECOND);
    *from_ns = request.subscription->from_ns;
    return request.subscription;
}

static void cover_if_profiled(struct target *target, void *data)
{
    const struct request *request = data;

    // One is enough, and to read the labels of each would be most of an idle daemon's work.
    if (target->status == PROCESS_PROFILING && !request->subscription->had_process)
        subscriptions_cover(request->sampler->subscriptions, request->subscription->interest.type,
                            labeller_of_late(target->labeller, &target->ruby), NULL);
}

static void take_outcome(void *data)
{
    struct request *request = data;
    const struct sampler *sampler = request->sampler;
    const uint64_t lost = samples_lost(sampler);

    // An idle process has no sample to show that it was covered.
    if (request->subscription->interest.type->is_cpu_time && !request->subscription->had_process)
        targets_each(sampler->context.targets, cover_if_profiled, request);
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
    const int64_t now_ns = reach_edge(request->sampler);
    const size_t index = source_index_of(request->subscription->interest.type);

    if (sources[index]->finish && !request->is_finished)
        sources[index]->finish(request->sampler->states[index], request->subscription);
    request->is_finished = true;
    take_outcome(request);
    request->outcome.ended_ns = now_ns;
    g_ptr_array_remove_fast(request->sampler->subscriptions, request->subscription);
}

struct outcome sampler_unsubscribe(struct sampler *sampler, struct subscription *subscription)
{
    struct request request = {.sampler = sampler, .subscription = subscription};

    call_queue_run(sampler->queue, unsubscribe, &request);
    subscription_free(subscription);
    sampler_at_edge(sampler, do_nothing, NULL); // takes its probes out
    return request.outcome;
}

static void call_at_edge(void *data)
{
    const struct request *request = data;

    reach_edge(request->sampler);
    request->function(request->data);
}

void sampler_at_edge(struct sampler *sampler, void (*function)(void *data), void *data)
{
    call_queue_run(sampler->queue, call_at_edge,
                   &(struct request){.sampler = sampler, .function = function, .data = data});
}

bool sampler_is_turning(struct sampler *sampler, int64_t limit_ns)
{
    return workers_are_alive() && call_queue_is_served(sampler->queue, limit_ns);
}

static void read_totals(void *data)
{
    struct request *request = data;

    catch_up(request->sampler);
    request->totals = request->sampler->totals;
    request->totals.lost_ring_full = kernel_counters(request->sampler->context.kernel).samples_lost;
}

struct sampler_totals sampler_totals(struct sampler *sampler)
{
    struct request request = {.sampler = sampler};

    call_queue_run(sampler->queue, read_totals, &request);
    return request.totals;
}

static void list_processes(void *data)
{
    struct request *request = data;

    catch_up(request->sampler);
    if (!targets_are_opening(request->sampler->context.targets) ||
        clock_now_ns() >= request->deadline_ns)
        request->reports = reports_make(request->sampler->context.targets);
}

GPtrArray *sampler_list_processes(struct sampler *sampler)
{
    struct request request = {.sampler = sampler};

    // A Ruby that has just started should be in the list.
    request.deadline_ns = clock_now_ns() + LISTING_WAIT_NS;
    while (call_queue_run(sampler->queue, list_processes, &request), !request.reports)
        g_usleep(2 * G_TIME_SPAN_MILLISECOND);
    return request.reports;
}

static void list_heaps(void *data)
{
    struct request *request = data;

    catch_up(request->sampler);
    request->reports = reports_make_brief(request->sampler->context.targets);
}

GPtrArray *sampler_list_heaps(struct sampler *sampler)
{
    struct request request = {.sampler = sampler};

    call_queue_run(sampler->queue, list_heaps, &request);
    return request.reports;
}

struct version_call {
    struct sampler *sampler;
    bool forgets;
    struct version_log *log;
};

static void refresh_labels(struct target *target, G_GNUC_UNUSED void *data)
{
    if (target->status == PROCESS_PROFILING)
        labeller_of_idle(target->labeller, &target->ruby);
}

static void log_versions(void *data)
{
    struct version_call *call = data;
    struct targets *targets = call->sampler->context.targets;

    catch_up(call->sampler);
    targets_each(targets, refresh_labels, NULL);
    call->log = targets_log_versions(targets, clock_now_ns(), call->forgets);
}

struct version_log *sampler_log_versions(struct sampler *sampler, bool forgets)
{
    struct version_call call = {sampler, forgets, NULL};

    call_queue_run(sampler->queue, log_versions, &call);
    return call.log;
}

static void list_slow_requests(void *data)
{
    const struct request *request = data;

    g_ptr_array_set_size(request->reports, 0);
    reach_edge(request->sampler);
    for (size_t i = 0; sources[i]; i++) {
        if (sources[i]->list_slow_requests)
            sources[i]->list_slow_requests(request->sampler->states[i], request->reports);
    }
}

static void release_slow_request(void *request)
{
    slow_request_unref(request);
}

GPtrArray *sampler_list_slow_requests(struct sampler *sampler)
{
    struct request request = {.sampler = sampler,
                              .reports = g_ptr_array_new_with_free_func(release_slow_request)};

    call_queue_run(sampler->queue, list_slow_requests, &request);
    return request.reports;
}

static void copy_vm(void *data)
{
    struct request *request = data;
    const struct target *target = targets_by_pid(request->sampler->context.targets, request->pid);

    request->is_stalled = target && read_account_is_stalled(target->ruby.memory.account);
    if (target && target->ruby.vm && !request->is_stalled)
        request->vm = ruby_vm_copy(target->ruby.vm);
}

bool sampler_open_process(struct sampler *sampler, pid_t pid, struct ruby_process *process,
                          GError **error)
{
    struct request request = {.sampler = sampler, .pid = pid};

    call_queue_run(sampler->queue, copy_vm, &request);
    if (request.vm)
        *process = (struct ruby_process){.ruby = {{.pid = pid}, request.vm}};
    else if (request.is_stalled)
        procfs_set_error(error, ETIMEDOUT, pid, "memory");
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_READY, "the VM of process %d is not running",
                    pid);
    return request.vm != NULL;
}

static void note_stall(void *data)
{
    const struct request *request = data;

    count_stall(request->sampler->context.targets, request->pid);
}

void sampler_note_stall(struct sampler *sampler, pid_t pid)
{
    call_queue_run(sampler->queue, note_stall, &(struct request){.sampler = sampler, .pid = pid});
}

bool sampler_scope_is_alive(struct sampler *sampler)
{
    return !sampler->options.root_count || scope_is_alive(sampler->context.kernel);
}
