#include "cli/trace/sources.h"

struct trace_sources {
    struct sampler *sampler;
    enum profile_kind type;
    GMutex lock;
    GHashTable *is_sampled; // by pid
    pid_t first_sampled;
    bool saw_probes;
};

struct trace_sources *trace_sources_new(struct sampler *sampler, enum profile_kind type)
{
    struct trace_sources *sources = g_new(struct trace_sources, 1);

    *sources = (struct trace_sources){
        .sampler = sampler,
        .type = type,
        .is_sampled = g_hash_table_new(NULL, NULL),
    };
    g_mutex_init(&sources->lock);
    return sources;
}

void trace_sources_free(struct trace_sources *sources)
{
    g_hash_table_unref(sources->is_sampled);
    g_mutex_clear(&sources->lock);
    g_free(sources);
}

void trace_sources_survey(struct trace_sources *sources)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(sources->sampler);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sources->lock);

    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        const char *source = report->support[sources->type].source;
        if (!source)
            continue;

        const bool is_sampled = g_str_equal(source, "sampling");
        g_hash_table_insert(sources->is_sampled, GINT_TO_POINTER(report->pid),
                            GINT_TO_POINTER(is_sampled));
        sources->saw_probes |= !is_sampled;
        if (is_sampled && !sources->first_sampled)
            sources->first_sampled = report->pid;
    }
}

static bool knows(struct trace_sources *sources, pid_t pid)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sources->lock);

    return g_hash_table_contains(sources->is_sampled, GINT_TO_POINTER(pid));
}

bool trace_sources_admit(struct trace_sources *sources, pid_t pid)
{
    void *key = GINT_TO_POINTER(pid);

    if (!knows(sources, pid))
        trace_sources_survey(sources);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sources->lock);
    // One that came and went between two surveys most likely had the Ruby of the others.
    if (!g_hash_table_contains(sources->is_sampled, key))
        g_hash_table_insert(sources->is_sampled, key,
                            GINT_TO_POINTER(sources->first_sampled && !sources->saw_probes));
    return !g_hash_table_lookup(sources->is_sampled, key);
}

char *trace_sources_refusal(struct trace_sources *sources, bool *is_total)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&sources->lock);

    *is_total = !sources->saw_probes;
    if (!sources->first_sampled)
        return NULL;
    return g_strdup_printf("pid %d: its Ruby has neither probes nor symbols for this, and sampling "
                           "shows no single events; `record --type %s` gives an estimate",
                           sources->first_sampled, profile_types[sources->type].name);
}
