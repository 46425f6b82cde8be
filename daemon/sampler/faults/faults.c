// Resident growth: keeps page-fault events in the processes that subscriptions want, and follows
// the pages that those sample (bpf/faults.bpf.c).
#include <errno.h>
#include <stdatomic.h>

#include "base/log.h"
#include "kernel/faults.h"
#include "process/residence.h"
#include "sampler/faults/touched_pages.h"
#include "sampler/source.h"

#define TYPE (&profile_types[PROFILE_RSS])

// What a process gives back after its last check still counts if it then exits. History has no such
// end to be ready for.
#define CHECK_INTERVAL_NS   (200 * NS_PER_MS)
#define HISTORY_INTERVAL_NS (2 * NS_PER_SECOND)
#define RETRY_NS            (2 * NS_PER_SECOND)

struct followed {
    pid_t pid;
    uint64_t instance;
    const struct labels *labels;
    struct touched_pages *pages;
    struct thread_events *events; // its own, or those that it inherited
    int64_t covered_ns;           // from when its forks inherit them; 0 until they are whole
    char *failure;
    int64_t retry_ns;
    int64_t resident_bytes;
};

struct fault_source {
    const struct source_context *context;
    struct ruby_stack *stack;
    const struct faults *faults; // NULL until the sampler's thread listens to them
    GHashTable *by_pid;          // of struct followed
    uint64_t targets_version;
    int64_t check_due_ns;
    uint64_t lost_process_gone;

    // What load() leaves for the sampler's thread:
    GMutex loading;
    struct faults *_Atomic loaded;
    const char *_Atomic load_failure; // interned
};

static void followed_free(void *item)
{
    struct followed *followed = item;

    thread_events_unref(followed->events);
    touched_pages_free(followed->pages);
    labels_unref(followed->labels);
    g_free(followed->failure);
    g_free(followed);
}

static void *create(const struct source_context *context)
{
    struct fault_source *source = g_new0(struct fault_source, 1);

    source->context = context;
    source->stack = ruby_stack_new();
    source->by_pid = g_hash_table_new_full(NULL, NULL, NULL, followed_free);
    g_mutex_init(&source->loading);
    return source;
}

static void destroy(void *state)
{
    struct fault_source *source = state;

    g_hash_table_unref(source->by_pid);
    faults_unload(source->loaded);
    ruby_stack_free(source->stack);
    g_mutex_clear(&source->loading);
    g_free(source);
}

static void load(void *state, const struct interest *interest G_GNUC_UNUSED)
{
    struct fault_source *source = state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) loading = g_mutex_locker_new(&source->loading);
    g_autoptr(GError) error = NULL;

    if (source->loaded)
        return;
    source->loaded = faults_load(source->context->kernel, &error);

    g_autofree char *failure = error ? g_strconcat("rbloupe ", error->message, NULL) : NULL;
    source->load_failure = g_intern_string(failure);
}

static struct followed *find(const struct fault_source *source, pid_t pid)
{
    return g_hash_table_lookup(source->by_pid, GINT_TO_POINTER(pid));
}

// A process that has ended is counted as it last was.
static void deliver_and_forget(struct fault_source *source, const struct followed *followed)
{
    g_autoptr(GPtrArray) windows = growth_subscribers(source->context->subscriptions, TYPE, true);

    touched_pages_deliver(followed->pages, windows, followed->labels, clock_now_ns());
    g_hash_table_remove(source->by_pid, GINT_TO_POINTER(followed->pid));
}

// NULL if nobody wants it.
static struct followed *follow(struct fault_source *source, struct target *target)
{
    const pid_t pid = target->ruby.memory.pid;
    const struct labels *labels = labeller_of_late(target->labeller, &target->ruby);
    const bool is_wanted = subscriptions_want(source->context->subscriptions, TYPE, labels);
    struct followed *followed = find(source, pid);

    if (followed && (followed->instance != target->instance || !is_wanted)) {
        deliver_and_forget(source, followed);
        followed = NULL;
    }
    if (!is_wanted)
        return NULL;
    if (!followed) {
        const struct followed *parent = find(source, (pid_t)target->fork_site.parent);

        followed = g_new0(struct followed, 1);
        followed->pid = pid;
        followed->instance = target->instance;
        followed->pages = touched_pages_new(pid, source->stack->markers[MARKER_NOT_OBSERVED]);
        if (parent && parent->covered_ns && parent->covered_ns < (int64_t)target->instance) {
            followed->events = thread_events_ref(parent->events);
            followed->covered_ns = parent->covered_ns;
        }
        g_hash_table_insert(source->by_pid, GINT_TO_POINTER(pid), followed);
    }
    labels_ref(labels);
    labels_unref(followed->labels);
    followed->labels = labels;
    return followed;
}

// A move goes through all of a process's samples, and the process decides how many there are.
static void take_move(const struct followed *followed, const struct target *target,
                      const struct raw_fault *move)
{
    struct read_work work;

    if (!followed || !target || !read_work_begin(&work, target->ruby.memory.account))
        return;
    touched_pages_move(followed->pages, move);
    read_work_end(&work);
}

static void on_event(const struct raw_event *event, const struct raw_sample *raw, void *data)
{
    struct fault_source *source = data;
    struct target *target = targets_find(source->context->targets, raw);
    const struct followed *followed = find(source, (pid_t)raw->pid);
    struct sample sample = {0};

    if (followed && followed->instance != raw->instance)
        followed = NULL;
    if (event->fault.kind == FAULT_MOVE) {
        take_move(followed, target, &event->fault);
        return;
    }
    source->lost_process_gone += !target;
    // A fork's first faults come before any survey.
    if (target && !followed)
        followed = follow(source, target);
    if (!target || !followed)
        return;
    target_name_sample(target, raw, source->stack, &sample);
    touched_pages_add(followed->pages, &event->fault, held_new(&sample, NULL), sample.time_ns);
}

static void listen_if_loaded(struct fault_source *source)
{
    const struct faults *loaded = source->loaded;

    if (source->faults || !loaded)
        return;
    if (kernel_add_events(source->context->kernel, faults_ring_fd(loaded), on_event, source))
        source->faults = loaded;
    else
        source->load_failure = "rbloupe cannot listen to its programs for page faults";
}

static void cover(const struct fault_source *source, struct followed *followed,
                  const struct target *target)
{
    if (!followed->events)
        followed->events = thread_events_new();
    g_clear_pointer(&followed->failure, g_free);
    if (faults_cover(source->faults, followed->events, followed->pid)) {
        followed->covered_ns = clock_now_ns();
        log_debug("process %d: its page faults are watched", followed->pid);
        return;
    }
    const int cause = errno;

    g_clear_pointer(&followed->events, thread_events_unref);
    followed->retry_ns = clock_now_ns() + RETRY_NS;
    if (ruby_vm_is_running(&target->ruby))
        followed->failure =
            g_strdup_printf("rbloupe cannot watch its page faults: %s%s", g_strerror(cause),
                            cause == EMFILE ? "; each thread takes three descriptors" : "");
}

static void survey(struct target *target, void *data)
{
    struct fault_source *source = data;
    struct followed *followed = target->status == PROCESS_PROFILING ? follow(source, target) : NULL;

    if (!followed)
        return;
    if (source->faults && !followed->covered_ns && clock_now_ns() >= followed->retry_ns)
        cover(source, followed, target);

    const char *obstacle = source->faults ? followed->failure : source->load_failure;
    if (obstacle || followed->covered_ns)
        subscriptions_cover(source->context->subscriptions, TYPE, followed->labels, obstacle);
}

// NULL once it has exited or run another program.
static const struct target *target_of(const struct fault_source *source,
                                      const struct followed *followed)
{
    const struct target *target = targets_by_pid(source->context->targets, followed->pid);

    return target && target->instance == followed->instance ? target : NULL;
}

static void forget_ended(struct fault_source *source)
{
    g_autoptr(GList) all = g_hash_table_get_values(source->by_pid);

    for (const GList *item = all; item; item = item->next) {
        if (!target_of(source, item->data))
            deliver_and_forget(source, item->data);
    }
}

static void read_size(void *key G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    struct followed *followed = value;

    followed->resident_bytes = residence_size(followed->pid);
}

static void check_all(struct fault_source *source, int64_t now_ns, bool is_final)
{
    g_hash_table_foreach(source->by_pid, read_size, NULL);
    kernel_drain(source->context->kernel);

    g_autoptr(GList) all = g_hash_table_get_values(source->by_pid);
    for (const GList *item = all; item; item = item->next) {
        const struct followed *followed = item->data;
        const struct page_check check = {.target = target_of(source, followed),
                                         .process = followed->labels,
                                         .resident_bytes = followed->resident_bytes,
                                         .now_ns = now_ns,
                                         .is_final = is_final};

        if (!check.target || !followed->covered_ns || followed->resident_bytes <= 0)
            continue;
        touched_pages_check(followed->pages, &check);
        touched_pages_report(followed->pages, source->context->subscriptions, now_ns);
    }
}

static int64_t update(void *state, struct turn *turn)
{
    struct fault_source *source = state;
    const GPtrArray *subscriptions = source->context->subscriptions;
    const uint64_t version = targets_version(source->context->targets);
    const bool is_due = turn->is_edge || turn->now_ns >= source->check_due_ns;

    if (!subscriptions_want(subscriptions, TYPE, NULL)) {
        g_hash_table_remove_all(source->by_pid);
        return INT64_MAX;
    }
    if (turn->is_edge)
        listen_if_loaded(source);
    if (is_due || version != source->targets_version) {
        targets_each(source->context->targets, survey, source);
        forget_ended(source);
        source->targets_version = version;
    }
    if (is_due) {
        g_autoptr(GPtrArray) windows = growth_subscribers(subscriptions, TYPE, true);

        source->check_due_ns =
            turn->now_ns + (windows->len > 0 ? CHECK_INTERVAL_NS : HISTORY_INTERVAL_NS);
        check_all(source, turn->now_ns, false);
    }
    return g_hash_table_size(source->by_pid) > 0 ? source->check_due_ns : INT64_MAX;
}

static void finish(void *state, struct subscription *subscription)
{
    struct fault_source *source = state;

    if (!subscription->interest.is_one_window)
        return;
    check_all(source, clock_now_ns(), true);

    g_autoptr(GPtrArray) windows = g_ptr_array_new();
    g_autoptr(GList) all = g_hash_table_get_values(source->by_pid);
    g_ptr_array_add(windows, subscription);
    for (const GList *item = all; item; item = item->next) {
        const struct followed *followed = item->data;

        touched_pages_deliver(followed->pages, windows, followed->labels, clock_now_ns());
    }
}

static struct type_support support(const struct target *target G_GNUC_UNUSED,
                                   const struct profile_type *type G_GNUC_UNUSED)
{
    return (struct type_support){.source = "faults"};
}

static uint64_t lost(const void *state)
{
    const struct fault_source *source = state;

    return source->lost_process_gone + (source->faults ? faults_lost(source->faults) : 0);
}

const struct source faults_source = {
    "faults", create, destroy, update, support, .load = load, .lost = lost, .finish = finish,
};
