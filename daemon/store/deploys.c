// A service is at the version that began last, of those that still run. So a rolling deploy is one
// change, at its first new process, and so is a rollback: when the old version begins again or, if
// that never stopped, when the new one has gone.
#include "store/deploys.h"

// Processes that start or stop together are seen to do so within these.
#define FOUND_TOGETHER_MS   1000
#define STOPPED_TOGETHER_MS 10000
// A new version's migrations may have ended this long before its server starts.
#define MAX_PAUSE_MS 600000

// The spans of one service, with the pauses that are no deploy closed.
struct service {
    GPtrArray *runs;      // of struct version_span, in the order of their starts
    GHashTable *last_run; // by labels
    int64_t seen_to_ms;
    // The last time in which none of it was seen, as when the daemon was stopped.
    int64_t unseen_from_ms;
    int64_t unseen_to_ms;
};

static void service_free(void *item)
{
    struct service *service = item;

    g_hash_table_unref(service->last_run);
    g_ptr_array_unref(service->runs);
    g_free(service);
}

static void release_labels(void *labels)
{
    labels_unref(labels);
}

static struct service *service_of(GHashTable *services, const struct version_span *span)
{
    g_autoptr(const_labels) key = labels_with(span->labels, "version", NULL);
    struct service *service = g_hash_table_lookup(services, key);

    if (service)
        return service;
    service = g_new(struct service, 1);
    *service = (struct service){.runs = g_ptr_array_new_with_free_func(g_free),
                                .last_run = g_hash_table_new(NULL, NULL)};
    g_hash_table_insert(services, (void *)g_steal_pointer(&key), service);
    return service;
}

static bool continues(const struct service *service, const struct version_span *run,
                      const struct version_span *span)
{
    const bool is_newest = run == service->runs->pdata[service->runs->len - 1];

    return (is_newest && span->from_ms - run->to_ms <= MAX_PAUSE_MS) ||
           (run->to_ms == service->unseen_from_ms &&
            span->from_ms <= service->unseen_to_ms + STOPPED_TOGETHER_MS);
}

static void add_span(struct service *service, const struct version_span *span)
{
    struct version_span *run = g_hash_table_lookup(service->last_run, span->labels);

    if (span->from_ms > service->seen_to_ms) {
        service->unseen_from_ms = service->seen_to_ms;
        service->unseen_to_ms = span->from_ms;
    }
    service->seen_to_ms = MAX(service->seen_to_ms, span->to_ms);
    if (run && continues(service, run, span)) {
        run->to_ms = span->to_ms;
        return;
    }
    run = g_memdup2(span, sizeof(*span));
    g_ptr_array_add(service->runs, run);
    g_hash_table_insert(service->last_run, (void *)run->labels, run);
}

struct walk {
    GArray *deploys;
    int64_t now_ms;
    const struct labels *current;
    GPtrArray *running; // the newest is last; some below it may have ended
};

static void change_to(struct walk *walk, const struct labels *labels, int64_t time_ms)
{
    if (walk->current && walk->current != labels)
        g_array_append_vals(
            walk->deploys, &(struct deploy){time_ms, labels, labels_find(walk->current, "version")},
            1);
    walk->current = labels;
}

static const struct version_span *newest(const struct walk *walk)
{
    return walk->running->len ? walk->running->pdata[walk->running->len - 1] : NULL;
}

static bool outlasts(const struct walk *walk, const struct version_span *run, int64_t time_ms)
{
    return run->to_ms > time_ms &&
           run->to_ms >= MIN(time_ms + STOPPED_TOGETHER_MS, walk->now_ms - FOUND_TOGETHER_MS);
}

static void end_runs_before(struct walk *walk, int64_t time_ms)
{
    while (newest(walk) && newest(walk)->to_ms < time_ms) {
        const int64_t end_ms = newest(walk)->to_ms;

        while (newest(walk) && !outlasts(walk, newest(walk), end_ms))
            g_ptr_array_remove_index(walk->running, walk->running->len - 1);
        // One that is stopped to make way for the next is not rolled back.
        if (newest(walk) && time_ms - end_ms > STOPPED_TOGETHER_MS)
            change_to(walk, newest(walk)->labels, end_ms);
    }
}

static void add_deploys(GArray *deploys, const GPtrArray *runs, int64_t now_ms)
{
    g_autoptr(GPtrArray) running = g_ptr_array_new();
    struct walk walk = {deploys, now_ms, NULL, running};
    const struct version_span *first = runs->pdata[0];

    for (guint i = 0; i < runs->len; i++) {
        const struct version_span *run = runs->pdata[i];

        end_runs_before(&walk, run->from_ms);
        g_ptr_array_add(running, (void *)run);
        // Both were there before the daemon.
        if (run->from_ms - first->from_ms < FOUND_TOGETHER_MS)
            walk.current = NULL;
        change_to(&walk, run->labels, run->from_ms);
    }
    end_runs_before(&walk, INT64_MAX);
}

static int oldest_first(const void *left, const void *right)
{
    const struct deploy *a = left;
    const struct deploy *b = right;

    if (a->time_ms != b->time_ms)
        return a->time_ms > b->time_ms ? 1 : -1;
    return g_strcmp0(labels_find(a->labels, "service"), labels_find(b->labels, "service"));
}

GArray *deploys_find(const struct version_log *log, int64_t now_ms)
{
    g_autoptr(GHashTable) services =
        g_hash_table_new_full(NULL, NULL, release_labels, service_free);
    GArray *deploys = g_array_new(FALSE, FALSE, sizeof(struct deploy));
    GHashTableIter each;

    for (guint i = 0; i < log->spans->len; i++)
        add_span(service_of(services, version_log_span(log, i)), version_log_span(log, i));
    g_hash_table_iter_init(&each, services);
    for (void *service; g_hash_table_iter_next(&each, NULL, &service);)
        add_deploys(deploys, ((const struct service *)service)->runs, now_ms);
    g_array_sort(deploys, oldest_first);
    return deploys;
}
