#include "collect/memory_meter.h"

#include "base/clock.h"
#include "process/memory_use.h"
#include "process/stalls.h"
#include "process/workers.h"

// Counting may take one part in so many of any one process's time, and after a burst of each CPU's,
// but no more than one part in DAEMON_PARTS of one CPU.
#define PARTS           2000
#define DAEMON_PARTS    400
#define BURST_NS        (250 * NS_PER_MS)
#define CALL_COST_NS    (200 * NS_PER_US) // around each count
#define MIN_INTERVAL_NS (5 * NS_PER_SECOND)
// A fork stops sharing pages mostly while it is young, so an older process is counted less often.
#define OLD_INTERVAL_NS (60 * NS_PER_SECOND)
#define COUNT_LIMIT_NS  (2 * NS_PER_SECOND)
#define FIRST_WAIT_NS   (100 * NS_PER_MS)
#define FORGET_NS       (600 * NS_PER_SECOND) // after a process was last asked about

struct page_count {
    int64_t private_bytes; // -1 if it failed
    int64_t anonymous_bytes;
    int64_t cost_ns;
};

struct metered {
    pid_t pid;
    uint64_t instance;
    int64_t asked_ns;
    int64_t due_ns;
    bool is_wanted; // it was asked about since its last count
    bool was_tried;
    struct page_count latest;
};

struct memory_meter {
    struct sampler *sampler;
    GThread *thread;

    GMutex lock;
    GCond asked;
    GCond counted;
    GHashTable *processes; // by pid
    int64_t parts;
    int64_t affordable_ns; // when the daemon's budget allows the next count
    bool is_stopping;
};

// A worker's high priority suits this: the process may be waiting for the lock that it holds.
static void count_pages(const void *request, void *reply, G_GNUC_UNUSED int files[WORKER_MAX_FILES])
{
    const pid_t pid = *(const pid_t *)request;
    const int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct page_count *count = reply;

    count->private_bytes = memory_use_private(pid);
    count->anonymous_bytes = memory_use_resident(pid).anonymous_bytes;
    count->cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static struct page_count count_in_worker(struct sampler *sampler, pid_t pid)
{
    static const struct worker_job job = {count_pages, sizeof(pid_t), sizeof(struct page_count),
                                          .limit_ns = COUNT_LIMIT_NS};
    const int64_t start_ns = clock_now_ns();
    g_auto(ruby_process_t) process = {0};
    struct page_count count;

    // This leaves out one that has gone, or whose family counts as stalled.
    if (stall_holds(stall_subject_of_process(pid)) ||
        !sampler_open_process(sampler, pid, &process, NULL))
        return (struct page_count){.private_bytes = -1};
    if (workers_call(&job, pid, &pid, &count, NULL))
        return count;
    if (!stall_holds(stall_subject_of_process(pid)))
        return (struct page_count){.private_bytes = -1, .cost_ns = clock_now_ns() - start_ns};
    // The wait took no CPU, and must not cost the others their counts.
    sampler_note_stall(sampler, pid);
    return (struct page_count){.private_bytes = -1};
}

// NULL if another process has its pid by now.
static struct metered *find(const struct memory_meter *meter, pid_t pid, uint64_t instance)
{
    struct metered *process = g_hash_table_lookup(meter->processes, GINT_TO_POINTER(pid));

    return process && process->instance == instance ? process : NULL;
}

// The wanted one that is due first. It forgets those that nobody asks about any more.
static const struct metered *choose_next(struct memory_meter *meter, int64_t now_ns)
{
    const struct metered *next = NULL;
    GHashTableIter each;

    g_hash_table_iter_init(&each, meter->processes);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        const struct metered *process = item;

        if (now_ns - process->asked_ns > FORGET_NS)
            g_hash_table_iter_remove(&each);
        else if (process->is_wanted && (!next || process->due_ns < next->due_ns))
            next = process;
    }
    return next;
}

static void take_count(struct memory_meter *meter, pid_t pid, uint64_t instance)
{
    g_mutex_unlock(&meter->lock);
    const struct page_count count = count_in_worker(meter->sampler, pid);
    g_mutex_lock(&meter->lock);

    const int64_t now_ns = clock_now_ns();
    struct metered *process = find(meter, pid, instance);

    meter->affordable_ns = MAX(meter->affordable_ns, now_ns - BURST_NS * meter->parts) +
                           (count.cost_ns + CALL_COST_NS) * meter->parts;
    if (process) {
        const int64_t interval_ns =
            CLAMP((now_ns - (int64_t)instance) / 4, MIN_INTERVAL_NS, OLD_INTERVAL_NS);

        process->latest = count;
        process->due_ns = now_ns + MAX(count.cost_ns * PARTS, interval_ns);
        process->is_wanted = false;
        process->was_tried = true;
    }
    g_cond_broadcast(&meter->counted);
}

static void *run(void *data)
{
    struct memory_meter *meter = data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);

    while (!meter->is_stopping) {
        const int64_t now_ns = clock_now_ns();
        const struct metered *next = choose_next(meter, now_ns);

        if (!next)
            g_cond_wait(&meter->asked, &meter->lock);
        else if (now_ns < MAX(next->due_ns, meter->affordable_ns))
            clock_wait_until(&meter->asked, &meter->lock, MAX(next->due_ns, meter->affordable_ns));
        else
            take_count(meter, next->pid, next->instance);
    }
    return NULL;
}

struct memory_meter *memory_meter_start(struct sampler *sampler)
{
    struct memory_meter *meter = g_new(struct memory_meter, 1);

    *meter = (struct memory_meter){.sampler = sampler,
                                   .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                   .parts = MAX(PARTS / g_get_num_processors(), DAEMON_PARTS),
                                   .affordable_ns = INT64_MIN};
    g_mutex_init(&meter->lock);
    g_cond_init(&meter->asked);
    g_cond_init(&meter->counted);
    meter->thread = g_thread_new("memory-meter", run, meter);
    return meter;
}

void memory_meter_stop(struct memory_meter *meter)
{
    g_mutex_lock(&meter->lock);
    meter->is_stopping = true;
    g_cond_signal(&meter->asked);
    g_mutex_unlock(&meter->lock);
    g_thread_join(meter->thread);
    g_hash_table_unref(meter->processes);
    g_cond_clear(&meter->counted);
    g_cond_clear(&meter->asked);
    g_mutex_clear(&meter->lock);
    g_free(meter);
}

// Returns whether it is new.
static bool ask_about(struct memory_meter *meter, const struct process_report *report,
                      int64_t now_ns)
{
    struct metered *process = find(meter, report->pid, report->instance);
    const bool is_new = !process;

    if (is_new) {
        process = g_new(struct metered, 1);
        *process = (struct metered){report->pid, report->instance, .due_ns = now_ns,
                                    .latest = {.private_bytes = -1}};
        g_hash_table_insert(meter->processes, GINT_TO_POINTER(report->pid), process);
    }
    process->asked_ns = now_ns;
    process->is_wanted = true;
    return is_new;
}

static bool is_any_untried(const struct memory_meter *meter, const GPtrArray *reports)
{
    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        const struct metered *process = find(meter, report->pid, report->instance);

        if (process && !process->was_tried)
            return true;
    }
    return false;
}

static void ask_about_all(struct memory_meter *meter, const GPtrArray *reports)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);
    const int64_t now_ns = clock_now_ns();
    const int64_t deadline_ns = now_ns + FIRST_WAIT_NS;
    bool has_new = false;

    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];

        if (report->status == PROCESS_PROFILING)
            has_new |= ask_about(meter, report, now_ns);
    }
    g_cond_signal(&meter->asked);
    while (has_new && meter->affordable_ns < deadline_ns && is_any_untried(meter, reports) &&
           clock_wait_until(&meter->counted, &meter->lock, deadline_ns))
        continue;
}

static int64_t private_bytes_of(struct memory_meter *meter, const struct process_report *report,
                                struct resident_memory now)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&meter->lock);
    const struct metered *process = find(meter, report->pid, report->instance);
    const struct page_count *then = process ? &process->latest : NULL;

    if (!then || then->private_bytes < 0 || then->anonymous_bytes < 0 || now.bytes < 0)
        return -1;
    return CLAMP(then->private_bytes + now.anonymous_bytes - then->anonymous_bytes, 0, now.bytes);
}

struct process_memory *memory_meter_read(struct memory_meter *meter, const GPtrArray *reports)
{
    struct process_memory *all = g_new(struct process_memory, reports->len + 1);

    ask_about_all(meter, reports);
    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        const struct resident_memory now = memory_use_resident(report->pid);

        all[i] = (struct process_memory){now.bytes, private_bytes_of(meter, report, now)};
    }
    return all;
}
