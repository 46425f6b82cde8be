#include "sampler/probes/probing.h"

#include <errno.h>

#include "base/clock.h"
#include "sampler/probes/probed.h"
#include "sampler/subscriptions.h"

struct probing {
    struct kernel *kernel;
    struct targets *targets;
    struct probe_tools tools;
    GHashTable *by_pid; // of struct probed
    uint64_t targets_version;
    int64_t survey_due_ns;
    int64_t due_ns;
    uint64_t lost_process_gone;

    // What probing_load() leaves for the sampler's thread:
    GMutex loading;
    GMutex handover;
    struct probes *loaded;
    char *load_failure;
};

struct probing *probing_new(struct kernel *kernel, struct targets *targets,
                            const GPtrArray *subscriptions, const struct sampler_options *options)
{
    struct probing *probing = g_new0(struct probing, 1);

    probing->kernel = kernel;
    probing->targets = targets;
    probing->tools =
        (struct probe_tools){subscriptions, ruby_stack_new(), *options, NULL, NULL, NULL};
    probing->by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)probed_free);
    g_mutex_init(&probing->loading);
    g_mutex_init(&probing->handover);
    return probing;
}

void probing_free(struct probing *probing)
{
    if (!probing)
        return;
    g_hash_table_unref(probing->by_pid);
    attacher_free(probing->tools.attacher);
    probes_unload(probing->loaded);
    ruby_stack_free(probing->tools.stack);
    g_free(probing->tools.failure);
    g_free(probing->load_failure);
    g_mutex_clear(&probing->loading);
    g_mutex_clear(&probing->handover);
    g_free(probing);
}

void probing_load(struct probing *probing, const struct profile_type *type)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) loading = g_mutex_locker_new(&probing->loading);
    g_autoptr(GError) error = NULL;

    if (probing->loaded)
        return;
    // A command whose calls are counted boots under the probes, and there nearly every stack is
    // new.
    const bool for_bursts = type == &call_steps_type || probing->tools.options.on_probed;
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

static bool is_anything_wanted(const struct probing *probing)
{
    for (enum profile_kind kind = PROFILE_GC; kind < PROFILE_TYPE_COUNT; kind++) {
        if (subscriptions_want(probing->tools.subscriptions, &profile_types[kind], NULL))
            return true;
    }
    return subscriptions_want(probing->tools.subscriptions, &call_steps_type, NULL);
}

int64_t probing_update(struct probing *probing, bool is_edge, int64_t *now_ns)
{
    const uint64_t version = targets_version(probing->targets);
    const bool has_news = probing->tools.attacher && attacher_take_news(probing->tools.attacher);

    *now_ns = clock_now_ns();
    if (!probing_is_active(probing))
        return INT64_MAX;
    if (is_edge)
        take_over_program(probing);
    if (has_news)
        g_hash_table_foreach(probing->by_pid, hurry_if_attaching, NULL);
    if (is_edge || version != probing->targets_version || *now_ns >= probing->survey_due_ns) {
        probing->targets_version = version;
        probing->survey_due_ns = *now_ns + SUBSCRIPTIONS_SURVEY_NS;
        targets_each(probing->targets, enlist_if_wanted, probing);
    } else if (!has_news && *now_ns < probing->due_ns) {
        return probing->due_ns;
    }

    probing->due_ns = probing->survey_due_ns;
    g_autoptr(GArray) pids = read_those_due(probing, is_edge, *now_ns);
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

int probing_fd(const struct probing *probing)
{
    return probing->tools.attacher ? attacher_fd(probing->tools.attacher) : -1;
}

bool probing_is_active(const struct probing *probing)
{
    return g_hash_table_size(probing->by_pid) > 0 || is_anything_wanted(probing);
}

static gboolean is_not_ready(void *key G_GNUC_UNUSED, void *probed, void *data G_GNUC_UNUSED)
{
    return !probed_is_ready(probed);
}

bool probing_is_ready(const struct probing *probing)
{
    return !g_hash_table_find(probing->by_pid, is_not_ready, NULL);
}

uint64_t probing_lost(const struct probing *probing)
{
    return probing->lost_process_gone +
           (probing->tools.probes ? probes_lost(probing->tools.probes) : 0);
}

void probing_take_gc_sample(struct probing *probing, struct target *target,
                            const struct raw_sample *raw)
{
    struct probed *probed = find(probing, (pid_t)raw->pid);

    if (probed)
        probed_take(probed, target, NULL, raw);
}
