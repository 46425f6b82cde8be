#include "profile/version_log.h"

static const char *const keys[] = {"service", "version", "namespace", NULL};

const struct labels *version_labels_of(const struct labels *process)
{
    struct label items[G_N_ELEMENTS(keys) - 1];

    for (size_t i = 0; i < G_N_ELEMENTS(items); i++)
        items[i] = (struct label){keys[i], labels_find(process, keys[i])};
    return items[0].value && items[1].value ? labels_get(items, G_N_ELEMENTS(items)) : NULL;
}

bool version_labels_include(const char *key)
{
    return g_strv_contains(keys, key);
}

static void span_clear(void *span)
{
    labels_unref(((struct version_span *)span)->labels);
}

static GArray *spans_new(void)
{
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(struct version_span));

    g_array_set_clear_func(spans, span_clear);
    return spans;
}

struct version_log *version_log_new(void)
{
    return g_memdup2(&(struct version_log){spans_new()}, sizeof(struct version_log));
}

void version_log_free(struct version_log *log)
{
    if (!log)
        return;
    g_array_unref(log->spans);
    g_free(log);
}

void version_log_add(struct version_log *log, struct version_span span)
{
    if (span.from_ms >= span.to_ms)
        return;
    labels_ref(span.labels);
    g_array_append_val(log->spans, span);
    if (log->spans->len > 2 * VERSION_LOG_SPANS)
        version_log_tidy(log);
}

void version_log_merge(struct version_log *log, const struct version_log *other)
{
    for (guint i = 0; i < other->spans->len; i++)
        version_log_add(log, *version_log_span(other, i));
}

static int earliest_first(const void *left, const void *right)
{
    const struct version_span *a = left;
    const struct version_span *b = right;

    if (a->from_ms != b->from_ms)
        return a->from_ms > b->from_ms ? 1 : -1;
    return g_strcmp0(labels_find(a->labels, "version"), labels_find(b->labels, "version"));
}

static int longest_first(const void *left, const void *right)
{
    const struct version_span *a = left;
    const struct version_span *b = right;

    return (a->to_ms - a->from_ms < b->to_ms - b->from_ms) -
           (a->to_ms - a->from_ms > b->to_ms - b->from_ms);
}

void version_log_tidy(struct version_log *log)
{
    g_autoptr(GArray) loose = g_steal_pointer(&log->spans);
    g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL); // by labels: its index, plus one

    log->spans = spans_new();
    g_array_sort(loose, earliest_first);
    for (guint i = 0; i < loose->len; i++) {
        const struct version_span *span = &g_array_index(loose, struct version_span, i);
        const guint place = GPOINTER_TO_UINT(g_hash_table_lookup(latest, span->labels));
        struct version_span *last =
            place ? &g_array_index(log->spans, struct version_span, place - 1) : NULL;

        if (last && last->to_ms >= span->from_ms) {
            last->to_ms = MAX(last->to_ms, span->to_ms);
            continue;
        }
        g_array_append_vals(log->spans, span, 1);
        g_hash_table_insert(latest, (void *)labels_ref(span->labels),
                            GUINT_TO_POINTER(log->spans->len));
    }
    if (log->spans->len <= VERSION_LOG_SPANS)
        return;
    g_array_sort(log->spans, longest_first);
    g_array_set_size(log->spans, VERSION_LOG_SPANS);
    g_array_sort(log->spans, earliest_first);
}

int64_t version_log_time_ms(const struct version_log *log)
{
    int64_t time_ms = 0;
    int64_t counted_to_ms = 0;

    for (guint i = 0; i < log->spans->len; i++) {
        const struct version_span *span = version_log_span(log, i);

        time_ms += MAX(span->to_ms - MAX(span->from_ms, counted_to_ms), 0);
        counted_to_ms = MAX(counted_to_ms, span->to_ms);
    }
    return time_ms;
}
