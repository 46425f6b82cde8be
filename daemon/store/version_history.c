#include "store/version_history.h"

struct gathering {
    const struct label_filter *filter;
    struct time_range range;
    struct version_log *log;
};

static void start(void *data)
{
    struct gathering *gathering = data;

    version_log_free(gathering->log);
    gathering->log = version_log_new();
}

static bool take(void *data, G_GNUC_UNUSED struct time_range window, const void *record,
                 G_GNUC_UNUSED GError **error)
{
    const struct gathering *gathering = data;
    const struct version_log *log = record;

    for (guint i = 0; i < log->spans->len; i++) {
        const struct version_span *span = version_log_span(log, i);

        if (label_filter_matches(gathering->filter, span->labels))
            version_log_add(gathering->log,
                            (struct version_span){span->labels,
                                                  MAX(span->from_ms, gathering->range.from_ms),
                                                  MIN(span->to_ms, gathering->range.to_ms)});
    }
    return true;
}

struct version_log *version_history_read(struct history *history, struct time_range range,
                                         const struct label_filter *filter, struct cancel cancel,
                                         GError **error)
{
    g_autoptr(label_filter_t) own = label_filter_select(filter, version_labels_include);
    struct gathering gathering = {own, range, NULL};
    const struct record_visitor visitor = {start, take, &gathering, .cancel = cancel};

    if (history_visit_records(history, RECORD_VERSIONS, range, &visitor, error))
        version_log_tidy(gathering.log);
    else
        g_clear_pointer(&gathering.log, version_log_free);
    return gathering.log;
}
