#include "store/request_history.h"

#include <math.h>

#include "store/label_level.h"

// Up to this, the finest windows are read, since a merged one has kept fewer slow requests.
#define FINE_RANGE_MS (2 * 3600 * 1000)
// By how much the time with counts may differ from a profile's: the open window grows meanwhile.
#define TIME_TOLERANCE 0.02

struct summing {
    const struct request_query *query;
    struct request_log *sum;
    struct time_range covered;
};

struct search {
    const char *id;
    struct time_range window;
    struct slow_request *found;
};

static void start_sum(void *data)
{
    struct summing *summing = data;

    request_log_free(summing->sum);
    summing->sum = request_log_new();
    summing->covered = (struct time_range){0};
}

static bool add_window(void *data, struct time_range range, const void *record,
                       G_GNUC_UNUSED GError **error)
{
    struct summing *summing = data;
    const struct request_query *query = summing->query;
    const struct request_log *log = record;
    GHashTableIter rows;
    void *item;

    summing->covered = (struct time_range){
        summing->covered.to_ms ? summing->covered.from_ms : range.from_ms, range.to_ms};
    summing->sum->duration_ms += log->duration_ms;
    summing->sum->lacks_processes |= log->lacks_processes;
    for (g_hash_table_iter_init(&rows, log->rows); g_hash_table_iter_next(&rows, NULL, &item);) {
        const struct endpoint_row *row = item;

        if (query->miss)
            filter_miss_add(query->miss, row->labels);
        if (!label_filter_matches(query->filter, row->labels))
            continue;

        g_autoptr(const_labels) labels =
            labels_get((struct label[]){{"service", labels_find(row->labels, "service")},
                                        {"endpoint", labels_find(row->labels, "endpoint")}},
                       2);
        request_log_add_row(summing->sum, labels, row);
    }
    for (guint i = 0; i < log->slow->len; i++) {
        const struct kept_request *kept = log->slow->pdata[i];

        if (label_filter_matches(query->filter, kept->request->labels))
            request_log_add_kept(summing->sum, kept);
    }
    request_log_trim_slow(summing->sum, REQUEST_HISTORY_SLOW, REQUEST_HISTORY_SLOW);
    return true;
}

static struct request_log *sum_up(struct history *history, const struct request_query *query,
                                  bool wants_finest, struct time_range *covered, GError **error)
{
    struct summing summing = {.query = query};
    const struct record_visitor visitor = {start_sum, add_window, &summing, wants_finest,
                                           query->cancel};

    if (!history_visit_records(history, RECORD_REQUESTS, query->range, &visitor, error))
        g_clear_pointer(&summing.sum, request_log_free);
    *covered = summing.covered;
    return summing.sum;
}

struct request_log *request_history_read(struct history *history, const struct request_query *query,
                                         struct time_range *covered, GError **error)
{
    return sum_up(history, query, query->range.to_ms - query->range.from_ms <= FINE_RANGE_MS,
                  covered, error);
}

int64_t request_history_count(struct history *history, const struct request_query *query,
                              int64_t duration_ms)
{
    g_autoptr(label_filter_t) filter = request_filter_of(query->filter);
    struct time_range covered;
    g_autoptr(request_log_t) log =
        filter ? sum_up(history, &(struct request_query){query->range, filter, NULL, query->cancel},
                        false, &covered, NULL)
               : NULL;
    GHashTableIter rows;
    double count = 0;
    void *item;

    if (!log || (log->lacks_processes && label_level_for(filter) < LABELS_NO_INSTANCE) ||
        fabs((double)(log->duration_ms - duration_ms)) > TIME_TOLERANCE * (double)duration_ms)
        return 0;
    for (g_hash_table_iter_init(&rows, log->rows); g_hash_table_iter_next(&rows, NULL, &item);) {
        if (((const struct endpoint_row *)item)->is_uncounted)
            return 0;
        count += ((const struct endpoint_row *)item)->count;
    }
    return llround(MIN(count, 1e18));
}

static void start_search(G_GNUC_UNUSED void *data)
{
}

// It ends the visit once it has found it.
static bool search_window(void *data, struct time_range range, const void *record,
                          G_GNUC_UNUSED GError **error)
{
    struct search *search = data;
    const struct request_log *log = record;

    for (guint i = 0; i < log->slow->len && !search->found; i++) {
        struct slow_request *request = ((const struct kept_request *)log->slow->pdata[i])->request;
        g_autofree char *id = slow_request_id(request);

        if (g_ascii_strcasecmp(id, search->id) == 0)
            search->found = slow_request_ref(request);
    }
    search->window = range;
    return !search->found;
}

// A job may end long after it began, and the lists are far quicker to read than the profiles.
struct slow_request *request_history_find(struct history *history, const char *id,
                                          struct cancel cancel, GError **error)
{
    struct search search = {.id = id};
    const struct record_visitor visitor = {start_search, search_window, &search, true, cancel};
    const struct time_range since = {slow_request_id_start(id) * 1000, INT64_MAX};

    history_visit_records(history, RECORD_REQUESTS, since, &visitor, error);
    if (!search.found || search.found->profile)
        return search.found;
    g_clear_pointer(&search.found, slow_request_unref);
    history_visit_records(history, RECORD_SLOW_PROFILES, search.window, &visitor, error);
    return search.found;
}
