// Keeps probes in the processes that subscriptions want them in, and only in those.
#include <errno.h>

#include "base/clock.h"
#include "sampler/probes/probed.h"
#include "sampler/probes/support.h"
#include "sampler/source.h"

struct probing {
    struct kernel *kernel;
    struct targets *targets;
    struct probe_tools tools;
    GHashTable *by_pid; // of struct probed
    uint64_t targets_version;
    int64_t survey_due_ns;
    int64_t due_ns;
    uint64_t lost_process_gone;

    // What load() leaves for the sampler's thread:
    GMutex loading;
    GMutex handover;
    struct probes *loaded;
    char *load_failure;
};

static void *create(const struct source_context *context)
{
    struct probing *probing = g_new0(struct probing, 1);

    probing->kernel = context->kernel;
    probing->targets = context->targets;
    probing->tools = (struct probe_tools){.subscriptions = context->subscriptions,
                                          .stack = ruby_stack_new(),
                                          .options = *context->options};
    probing->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)probed_free);
    g_mutex_init(&probing->loading);
    g_mutex_init(&probing->handover);
    return probing;
}

// Returns once every probe is out.
static void destroy(void *state)
{
    struct probing *probing = state;

    g_hash_table_unref(probing->by_pid);
    attacher_free(probing->tools.attacher);
    watchpoints_free(probing->tools.watchpoints);
    probes_unload(probing->loaded);
    ruby_stack_free(probing->tools.stack);
    g_free(probing->tools.failure);
    g_free(probing->load_failure);
    g_mutex_clear(&probing->loading);
    g_mutex_clear(&probing->handover);
    g_free(probing);
}

static void load(void *state, const struct interest *interest)
{
    struct probing *probing = state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) loading = g_mutex_locker_new(&probing->loading);
    g_autoptr(GError) error = NULL;

    if (probing->loaded)
        return;
    const bool for_bursts = interest->type == &call_steps_type;
    struct probes *probes = probes_load(probing->kernel, for_bursts, &error);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) handover = g_mutex_locker_new(&probing->handover);
    probing->loaded = probes;
    g_free(probing->load_failure);
    probing->load_failure = error ? g_strconcat("rbloupe ", error->message, NULL) : NULL;
}

static struct probed *find(const struct probing *probing, pid_t pid)
{
    return g_hash_table_lookup(probing->by_pid, GINT_TO_POINTER(pid));
}

static void on_event(const struct raw_event *event, const struct raw_sample *raw, void *data)
{
    struct probing *probing = data;
    struct probed *probed = find(probing, (pid_t)raw->pid);
    struct target *target = targets_find(probing->targets, raw);

    if (!probed || !target) {
        probing->lost_process_gone += !target;
        return;
    }
    probed_take(probed, target, event, raw);
    if (event->flags & EVENT_OVER_BUDGET) {
        probed_hurry(probed);
        probing->due_ns = 0;
    }
}

static void take_over_program(struct probing *probing)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) handover = g_mutex_locker_new(&probing->handover);
    struct probe_tools *tools = &probing->tools;

    if (tools->probes)
        return;
    g_free(tools->failure);
    tools->failure = g_strdup(probing->load_failure);
    if (!probing->loaded)
        return;
    if (!tools->watchpoints)
        tools->watchpoints = watchpoints_new(probes_watch_program_fd(probing->loaded));
    if (!tools->attacher)
        tools->attacher = attacher_new(probing->loaded);
    if (tools->attacher &&
        kernel_add_events(probing->kernel, probes_ring_fd(probing->loaded), on_event, probing))
        tools->probes = probing->loaded;
    else
        tools->failure =
            g_strconcat("rbloupe cannot listen to its probes: ", g_strerror(errno), NULL);
}

static void enlist_if_wanted(struct target *target, void *data)
{
    struct probing *probing = data;
    const pid_t pid = target->ruby.memory.pid;

    if (!find(probing, pid) && probed_is_wanted(&probing->tools, target))
        g_hash_table_insert(probing->by_pid, GINT_TO_POINTER(pid),
                            probed_new(&probing->tools, pid));
}

// Returns the pids of those that it read.
static GArray *read_those_due(struct probing *probing, bool all, int64_t now_ns)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter each;
    void *key;
    void *probed;

    g_hash_table_iter_init(&each, probing->by_pid);
    while (g_hash_table_iter_next(&each, &key, &probed)) {
        const pid_t pid = GPOINTER_TO_INT(key);
        const struct target *target = targets_by_pid(probing->targets, pid);

        if (all || probed_is_due(probed, target, now_ns)) {
            probed_read(probed, target, now_ns);
            g_array_append_val(pids, pid);
        } else {
            probing->due_ns = MIN(probing->due_ns, probed_due_ns(probed));
        }
    }
    return pids;
}

static void hurry_if_attaching(void *key G_GNUC_UNUSED, void *probed, void *data G_GNUC_UNUSED)
{
    if (!probed_is_ready(probed))
        probed_hurry(probed);
}

static bool is_active(const struct probing *probing)
{
    return g_hash_table_size(probing->by_pid) > 0 || probed_is_any_wanted(&probing->tools);
}

static int64_t update_probes(struct probing *probing, struct turn *turn)
{
    const bool is_edge = turn->is_edge;
    const uint64_t version = targets_version(probing->targets);
    const bool has_news = probing->tools.attacher && attacher_take_news(probing->tools.attacher);

    if (!is_active(probing))
        return INT64_MAX;
    turn->now_ns = clock_now_ns();
    turn->wants_quick_news = true;
    if (is_edge)
        take_over_program(probing);
    if (has_news)
        g_hash_table_foreach(probing->by_pid, hurry_if_attaching, NULL);
    if (is_edge || version != probing->targets_version || turn->now_ns >= probing->survey_due_ns) {
        probing->targets_version = version;
        probing->survey_due_ns = turn->now_ns + SUBSCRIPTIONS_SURVEY_NS;
        targets_each(probing->targets, enlist_if_wanted, probing);
    } else if (!has_news && turn->now_ns < probing->due_ns) {
        return probing->due_ns;
    }

    probing->due_ns = probing->survey_due_ns;
    g_autoptr(GArray) pids = read_those_due(probing, is_edge, turn->now_ns);
    kernel_drain(probing->kernel);
    for (guint i = 0; i < pids->len; i++) {
        const pid_t pid = g_array_index(pids, pid_t, i);
        struct target *target = targets_by_pid(probing->targets, pid);
        const int64_t due_ns = probed_update(find(probing, pid), target, is_edge);

        if (due_ns)
            probing->due_ns = MIN(probing->due_ns, due_ns);
        else
            g_hash_table_remove(probing->by_pid, GINT_TO_POINTER(pid));
    }
    return probing->due_ns;
}

static int64_t update(void *state, struct turn *turn)
{
    struct probing *probing = state;
    int64_t due_ns = update_probes(probing, turn);
    GHashTableIter each;
    void *pid;
    void *probed;

    if (!subscriptions_want(probing->tools.subscriptions, &profile_types[PROFILE_RETAINED], NULL))
        return due_ns;
    g_hash_table_iter_init(&each, probing->by_pid);
    while (g_hash_table_iter_next(&each, &pid, &probed)) {
        const int64_t look_ns = probed_follow_objects(
            probed, targets_by_pid(probing->targets, GPOINTER_TO_INT(pid)), turn->now_ns);

        due_ns = MIN(due_ns, look_ns);
    }
    return due_ns;
}

static void measure_objects(void *pid, void *probed, void *targets)
{
    probed_measure_objects(probed, targets_by_pid(targets, GPOINTER_TO_INT(pid)));
}

static void deliver_objects(void *pid G_GNUC_UNUSED, void *probed, void *windows)
{
    probed_deliver_objects(probed, windows);
}

// All reads come first, since a call that one of them cuts short is made again.
static void finish(void *state, struct subscription *subscription)
{
    const struct probing *probing = state;
    g_autoptr(GPtrArray) windows = g_ptr_array_new();

    if (!subscription->interest.type->counts_what_lasts || !subscription->interest.is_one_window)
        return;
    g_hash_table_foreach(probing->by_pid, measure_objects, probing->targets);
    g_ptr_array_add(windows, subscription);
    g_hash_table_foreach(probing->by_pid, deliver_objects, windows);
}

static int news_fd(const void *state)
{
    const struct probing *probing = state;

    return probing->tools.attacher ? attacher_fd(probing->tools.attacher) : -1;
}

static gboolean is_not_ready(void *key G_GNUC_UNUSED, void *probed, void *data G_GNUC_UNUSED)
{
    return !probed_is_ready(probed);
}

static bool is_ready(const void *state)
{
    return !g_hash_table_find(((const struct probing *)state)->by_pid, is_not_ready, NULL);
}

static uint64_t lost(const void *state)
{
    const struct probing *probing = state;

    return probing->lost_process_gone +
           (probing->tools.probes ? probes_lost(probing->tools.probes) : 0);
}

// The timers' samples in the collector are its source where nothing can be probed.
static void take_tick(void *state, struct target *target, const struct raw_sample *raw)
{
    struct probed *probed = raw->gc != RAW_GC_NONE ? find(state, (pid_t)raw->pid) : NULL;

    for (uint32_t i = 0; probed && i < raw->periods; i++)
        probed_take(probed, target, NULL, raw);
}

const struct source probes_source = {
    "probes",
    create,
    destroy,
    update,
    support_of,
    load,
    is_ready,
    news_fd,
    take_tick,
    lost,
    support_narrow_search,
    .finish = finish,
};
