// A reading of a Rails app takes about a tenth of a second, so the thread rests for thousands of
// times as long as the last one took. Signs stay in a process for as long as it lives, so nothing
// is lost by the wait unless it exits.
#include "collect/coverage_watch.h"

#include <stdatomic.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/memory_budget.h"
#include "collect/sampled_methods.h"
#include "inspect/coverage/reading.h"
#include "process/stalls.h"
#include "process/workers.h"
#include "profile/service_coverage.h"

#define SHARE_OF_CORE   0.0003
#define TURN_NS         (10 * NS_PER_SECOND)
#define FIRST_WAIT_NS   (20 * NS_PER_SECOND)
#define ASKED_LIMIT_NS  (10 * NS_PER_SECOND)
#define SAVE_SOON_NS    (60 * NS_PER_SECOND) // after the last time, if there is news
#define SAVE_ANYWAY_NS  (3600 * NS_PER_SECOND)
#define TURN_POLL_US    (20 * G_TIME_SPAN_MILLISECOND)
#define FAILURE_COST_NS (5 * NS_PER_MS) // a worker's time is not known then
#define LEAST_MEMORY    (INT64_C(12) << 20)
#define MOST_MEMORY     (INT64_C(96) << 20)
#define BYTES_PER_SLOT  48
#define NICENESS        19

struct watched_process {
    pid_t pid;
    uint64_t instance;
    const struct labels *labels;
    int64_t slots;
    int64_t seen_ns;
    int64_t read_ns;     // when it was last read, or first seen
    int64_t tried_ns;    // 0 if it never was
    int64_t cpu_ns;      // its own
    int64_t read_cpu_ns; // that, before it was last read; -1 if it never was
};

struct coverage_watch {
    struct sampler *sampler;
    struct coverage_keeper keeper;
    struct sampled_methods *sampled;
    _Atomic int64_t cpu_ns;

    GMutex turn;           // held over readings and the disk, for these:
    GHashTable *processes; // by pid
    GHashTable *services;
    bool is_loaded;
    bool has_news;
    int64_t saved_ns;
    int64_t save_rest_ns; // by what that cost
    int64_t due_ns;

    GThread *thread;
    GMutex lock;
    GCond stopping;
    bool is_stopping;
};

static void process_free(void *item)
{
    labels_unref(((struct watched_process *)item)->labels);
    g_free(item);
}

static struct coverage *coverage_of(struct coverage_watch *watch, const struct labels *labels)
{
    const char *service = labels_find(labels, "service");

    return service_coverage_get(watch->services, service ? service : "");
}

static int64_t cpu_time_of(pid_t pid)
{
    clockid_t clock;

    return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_ns(clock) : 0;
}

static bool has_run_unread(const struct watched_process *process)
{
    return process->cpu_ns != process->read_cpu_ns;
}

static int64_t seconds_between(int64_t from_ns, int64_t to_ns)
{
    return MAX(to_ns / NS_PER_SECOND - from_ns / NS_PER_SECOND, 0);
}

static int64_t unread_seconds(const struct watched_process *process)
{
    return has_run_unread(process) ? seconds_between(process->read_ns, process->seen_ns) : 0;
}

static void note_end(struct coverage_watch *watch, const struct watched_process *process)
{
    coverage_of(watch, process->labels)->unread_seconds += unread_seconds(process);
    watch->has_news |= unread_seconds(process) > 0;
}

// A job's fork may begin and end between two listings. Each counts as a second.
static void note_unlisted(struct coverage_watch *watch, GHashTable *sampled)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, sampled);
    for (void *pid, *service; g_hash_table_iter_next(&each, &pid, &service);) {
        if (!g_hash_table_contains(watch->processes, pid)) {
            service_coverage_get(watch->services, service)->unread_seconds++;
            watch->has_news = true;
        }
    }
}

static void list_processes(struct coverage_watch *watch)
{
    g_autoptr(GHashTable) sampled = sampled_methods_take_processes(watch->sampled);
    g_autoptr(GPtrArray) reports = sampler_list_heaps(watch->sampler);
    const int64_t now_ns = clock_now_ns();
    const guint services = g_hash_table_size(watch->services);
    GHashTableIter each;

    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        struct watched_process *process =
            g_hash_table_lookup(watch->processes, GINT_TO_POINTER(report->pid));

        if (process && process->instance != report->instance)
            note_end(watch, g_steal_pointer(&process));
        if (!process) {
            process = g_new(struct watched_process, 1);
            *process =
                (struct watched_process){report->pid, report->instance, labels_ref(report->labels),
                                         .read_ns = now_ns, .read_cpu_ns = -1};
            g_hash_table_insert(watch->processes, GINT_TO_POINTER(report->pid), process);
        }
        labels_unref(process->labels);
        process->labels = labels_ref(report->labels);
        process->slots = report->vitals.heap_slots;
        process->seen_ns = now_ns;
        process->cpu_ns = cpu_time_of(report->pid);
    }
    note_unlisted(watch, sampled);
    g_hash_table_iter_init(&each, watch->processes);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        if (((const struct watched_process *)item)->seen_ns != now_ns) {
            note_end(watch, item);
            g_hash_table_iter_remove(&each);
        }
    }
    // Processes that are never read bring services too.
    if (g_hash_table_size(watch->services) > services)
        service_coverage_trim(watch->services);
}

// Brings all up to date that needs no reading.
static void catch_up(struct coverage_watch *watch)
{
    g_autoptr(GPtrArray) sampled = sampled_methods_take(watch->sampled);

    if (!watch->is_loaded && watch->keeper.load)
        watch->keeper.load(watch->services, watch->keeper.data);
    watch->is_loaded = true;
    for (guint i = 0; i < sampled->len; i++) {
        const struct sampled_method *item = sampled->pdata[i];

        watch->has_news |= coverage_mark_sampled(
            service_coverage_get(watch->services, item->service), &item->method, item->is_block);
    }
    if (sampled->len)
        service_coverage_trim(watch->services);
}

static struct coverage *take_reading(struct coverage_watch *watch,
                                     const struct watched_process *process, int64_t *cpu_ns,
                                     GError **error)
{
    const struct coverage_options options = {
        (int64_t)MIN((double)MOST_MEMORY * memory_budget_scale(),
                     (double)LEAST_MEMORY + BYTES_PER_SLOT * (double)MAX(process->slots, 0)),
        SERVICE_MAX_METHODS, false};
    g_auto(ruby_process_t) opened = {0};
    g_auto(memory_claim_t) claim = {0};
    struct coverage *reading =
        memory_claim_extend(&claim, 0, options.memory_limit, error) &&
                sampler_open_process(watch->sampler, process->pid, &opened, error)
            ? coverage_read_in_worker(&opened.ruby, &options, cpu_ns, error)
            : NULL;

    if (stall_holds(stall_subject_of_process(process->pid)))
        sampler_note_stall(watch->sampler, process->pid);
    return reading;
}

// Adds it to its service, and puts off the next by what it cost.
static struct coverage *read_process(struct coverage_watch *watch, struct watched_process *process,
                                     GError **error)
{
    const int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t cpu_ns = FAILURE_COST_NS;
    struct coverage *reading = take_reading(watch, process, &cpu_ns, error);

    process->tried_ns = clock_now_ns();
    if (reading) {
        reading->read_seconds = seconds_between(process->read_ns, process->seen_ns);
        process->read_ns = process->seen_ns;
        process->read_cpu_ns = process->cpu_ns;
        watch->has_news |=
            coverage_join(coverage_of(watch, process->labels), reading, KIN_NEW_READING);
        service_coverage_trim(watch->services);
    }
    cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    watch->cpu_ns += cpu_ns;
    watch->due_ns =
        MAX(watch->due_ns, process->tried_ns + (int64_t)((double)cpu_ns / SHARE_OF_CORE));
    return reading;
}

static int longest_untried_first(const void *left, const void *right)
{
    const struct watched_process *a = left;
    const struct watched_process *b = right;

    if (a->tried_ns != b->tried_ns)
        return a->tried_ns < b->tried_ns ? -1 : 1;
    return (a->cpu_ns < b->cpu_ns) - (a->cpu_ns > b->cpu_ns);
}

static GList *list_in_turn(const struct coverage_watch *watch)
{
    return g_list_sort(g_hash_table_get_values(watch->processes), longest_untried_first);
}

static void read_those_due(struct coverage_watch *watch)
{
    g_autoptr(GList) processes = list_in_turn(watch);

    for (const GList *link = processes; link && clock_now_ns() >= watch->due_ns;
         link = link->next) {
        if (has_run_unread(link->data))
            coverage_free(read_process(watch, link->data, NULL));
    }
}

static void save(struct coverage_watch *watch)
{
    const int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    if (watch->keeper.save && g_hash_table_size(watch->services))
        watch->keeper.save(watch->services, watch->keeper.data);
    watch->has_news = false;
    watch->saved_ns = clock_now_ns();

    const int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    watch->cpu_ns += cpu_ns;
    watch->save_rest_ns = (int64_t)((double)cpu_ns / SHARE_OF_CORE);
    watch->due_ns += watch->save_rest_ns;
}

static bool rest(struct coverage_watch *watch, int64_t length_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->lock);
    const int64_t until_ns = clock_now_ns() + length_ns;

    while (!watch->is_stopping && clock_wait_until(&watch->stopping, &watch->lock, until_ns))
        continue;
    return !watch->is_stopping;
}

static void *run(void *data)
{
    struct coverage_watch *watch = data;

    setpriority(PRIO_PROCESS, 0, NICENESS);
    for (int64_t wait_ns = FIRST_WAIT_NS; rest(watch, wait_ns); wait_ns = TURN_NS) {
        G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&watch->turn);
        const int64_t cpu_ns = watch->cpu_ns;

        catch_up(watch);
        list_processes(watch);
        read_those_due(watch);

        // What samples add is little, and comes all the time.
        const int64_t unsaved_ns = clock_now_ns() - watch->saved_ns;
        if (unsaved_ns > SAVE_ANYWAY_NS ||
            (watch->has_news &&
             (watch->cpu_ns != cpu_ns || unsaved_ns > MAX(SAVE_SOON_NS, watch->save_rest_ns))))
            save(watch);
    }
    return NULL;
}

struct coverage_watch *coverage_watch_start(struct sampler *sampler,
                                            const struct coverage_keeper *keeper)
{
    struct coverage_watch *watch = g_new(struct coverage_watch, 1);

    *watch = (struct coverage_watch){
        .sampler = sampler,
        .keeper = keeper ? *keeper : (struct coverage_keeper){0},
        .sampled = sampled_methods_new(),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, process_free),
        .services = service_coverage_new(),
        .saved_ns = clock_now_ns(),
    };
    g_mutex_init(&watch->turn);
    g_mutex_init(&watch->lock);
    g_cond_init(&watch->stopping);
    if (keeper)
        watch->thread = g_thread_new("coverage", run, watch);
    return watch;
}

// They may exit before another daemon reads them.
static void give_up_processes(struct coverage_watch *watch)
{
    g_autoptr(GList) processes = g_hash_table_get_values(watch->processes);

    for (const GList *link = processes; link; link = link->next)
        note_end(watch, link->data);
}

void coverage_watch_stop(struct coverage_watch *watch)
{
    g_mutex_lock(&watch->lock);
    watch->is_stopping = true;
    g_cond_signal(&watch->stopping);
    g_mutex_unlock(&watch->lock);
    // A reading may be under way, and could stall for minutes.
    if (g_mutex_trylock(&watch->turn))
        g_mutex_unlock(&watch->turn);
    else
        workers_interrupt();
    if (watch->thread) {
        g_thread_join(watch->thread);
        catch_up(watch);
        give_up_processes(watch);
        save(watch);
    }
    g_hash_table_unref(watch->services);
    g_hash_table_unref(watch->processes);
    sampled_methods_free(watch->sampled);
    g_cond_clear(&watch->stopping);
    g_mutex_clear(&watch->lock);
    g_mutex_clear(&watch->turn);
    g_free(watch);
}

void coverage_watch_add_window(struct coverage_watch *watch, const struct profile *cpu)
{
    if (watch->thread && cpu)
        sampled_methods_add(watch->sampled, cpu);
}

static bool is_only_of_services(const struct label_filter *filter)
{
    return label_filter_count(filter) == (label_filter_find(filter, "service") != NULL);
}

// With `are_kept`, the readings reach the result through their services.
static void read_now(struct coverage_watch *watch, const struct label_filter *filter, bool are_kept,
                     struct cancel cancel, struct coverage *result)
{
    const int64_t until_ns = clock_now_ns() + ASKED_LIMIT_NS;
    g_autoptr(GList) processes = list_in_turn(watch);
    guint left = 0;

    for (const GList *link = processes; link; link = link->next) {
        struct watched_process *process = link->data;
        g_autoptr(GError) cause = NULL;

        if (!label_filter_matches(filter, process->labels) ||
            (are_kept && !has_run_unread(process)))
            continue;

        const bool has_time = clock_now_ns() < until_ns && cancel_check(cancel, NULL);
        g_autoptr(coverage_t) reading = has_time ? read_process(watch, process, &cause) : NULL;
        if (reading && !are_kept)
            coverage_join(result, reading, KIN_MAYBE);
        else if (cause)
            coverage_add_note(result, "pid %d was not read: %s", process->pid, cause->message);
        result->unread_seconds += unread_seconds(process);
        left += !has_time;
    }
    if (left)
        coverage_add_note(
            result, "there was no time to read %u of the processes; ask again for those", left);
}

static void join_services(const struct coverage_watch *watch, const struct label_filter *filter,
                          struct coverage *result)
{
    const struct label_condition *wanted = label_filter_find(filter, "service");
    g_autoptr(GString) others = g_string_new(NULL);
    GHashTableIter each;

    g_hash_table_iter_init(&each, watch->services);
    for (void *name, *coverage; g_hash_table_iter_next(&each, &name, &coverage);) {
        if (!wanted || g_hash_table_contains(wanted->values, name))
            coverage_join(result, coverage, KIN_MAYBE);
        else if (((const struct coverage *)coverage)->count && others->len < 200)
            g_string_append_printf(others, "%s%s", others->len ? ", " : "", (const char *)name);
    }
    if (others->len)
        coverage_add_note(result, "other services are left out, and may run the same code: %s",
                          others->str);
}

struct coverage *coverage_watch_report(struct coverage_watch *watch,
                                       const struct label_filter *filter, struct cancel cancel,
                                       GError **error)
{
    const bool are_kept = is_only_of_services(filter);
    g_autoptr(coverage_t) result = coverage_new(UINT32_MAX);

    while (!g_mutex_trylock(&watch->turn)) {
        if (!cancel_check(cancel, error))
            return NULL;
        g_usleep(TURN_POLL_US);
    }
    catch_up(watch);
    list_processes(watch);
    read_now(watch, filter, are_kept, cancel, result);
    if (are_kept)
        join_services(watch, filter, result);
    else
        coverage_add_note(result,
                          "coverage is kept by service, so this is only of the processes that "
                          "match and still run");
    if (watch->has_news)
        save(watch);
    g_mutex_unlock(&watch->turn);
    return g_steal_pointer(&result);
}

int64_t coverage_watch_cpu_ns(struct coverage_watch *watch)
{
    return watch->cpu_ns;
}
