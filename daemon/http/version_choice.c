#include "http/version_choice.h"

#include "base/error.h"
#include "store/version_history.h"

// Of a live profile's base, unless its range is given.
#define LIVE_BASE_MS 3600000
#define MAX_LISTED   20

static const char *service_of(const struct labels *labels)
{
    return labels_find(labels, "service");
}

static const char *version_of(const struct labels *labels)
{
    return labels_find(labels, "version");
}

static bool is_not_version(const char *key)
{
    return !g_str_equal(key, "version");
}

// The log's sets of labels, each once, with the one that last began first.
static GPtrArray *newest_first(const struct version_log *log)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *sets = g_ptr_array_new();

    for (guint i = log->spans->len; i-- > 0;) {
        if (g_hash_table_add(seen, (void *)version_log_span(log, i)->labels))
            g_ptr_array_add(sets, (void *)version_log_span(log, i)->labels);
    }
    return sets;
}

// A new string: "b of shop, a of shop".
static char *list(const GPtrArray *sets)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < MIN(sets->len, MAX_LISTED); i++) {
        const char *namespace = labels_find(sets->pdata[i], "namespace");

        g_string_append_printf(text, "%s%s of %s", i ? ", " : "", version_of(sets->pdata[i]),
                               service_of(sets->pdata[i]));
        if (namespace)
            g_string_append_printf(text, " in %s", namespace);
    }
    if (sets->len > MAX_LISTED)
        g_string_append_printf(text, " and %u more", sets->len - MAX_LISTED);
    return g_string_free(text, FALSE);
}

// One side of the comparison.
typedef struct side {
    const char *place; // in an error
    struct version_log *log;
    GPtrArray *all;
    GPtrArray *chosen;
} side_t;

static void side_clear(struct side *side)
{
    g_clear_pointer(&side->chosen, g_ptr_array_unref);
    g_clear_pointer(&side->all, g_ptr_array_unref);
    version_log_free(side->log);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(side_t, side_clear)

static bool side_read(struct side *side, const struct request *request, struct time_range range,
                      const struct label_filter *filter, GError **error)
{
    side->log = version_history_read(request->context->history, range, filter,
                                     request_cancel(request), error);
    if (!side->log)
        return false;
    side->all = newest_first(side->log);
    side->chosen = g_ptr_array_new();
    return true;
}

static void set_missing(GError **error, const struct side *side, const char *parameter,
                        const char *what, const char *version)
{
    g_autofree char *there = list(side->all);

    g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "%s: there is no %s '%s' %s; %s%s",
                parameter, what, version, side->place,
                *there ? "the versions are: "
                       : "no process there has one, which RBLOUPE_SERVICE_VERSION or a REVISION "
                         "file would give it",
                there);
}

static bool choose_version(struct side *side, const char *parameter, const char *version,
                           GError **error)
{
    const guint before = side->chosen->len;

    for (guint i = 0; i < side->all->len; i++) {
        if (g_str_equal(version_of(side->all->pdata[i]), version))
            g_ptr_array_add(side->chosen, side->all->pdata[i]);
    }
    if (side->chosen->len == before)
        set_missing(error, side, parameter, "version", version);
    return side->chosen->len > before;
}

static bool choose_named(struct side *side, const struct label_condition *named, GError **error)
{
    GHashTableIter versions;

    g_hash_table_iter_init(&versions, named->values);
    for (void *version; g_hash_table_iter_next(&versions, &version, NULL);) {
        if (!choose_version(side, "version", version, error))
            return false;
    }
    return true;
}

static GHashTable *services_of(const GPtrArray *sets)
{
    GHashTable *services = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < sets->len; i++)
        g_hash_table_add(services, (void *)service_of(sets->pdata[i]));
    return services;
}

static bool choose_newest_others(struct side *own, const struct side *base, GError **error)
{
    g_autoptr(GHashTable) left = services_of(base->chosen);
    const char *base_version = version_of(base->chosen->pdata[0]);

    for (guint i = 0; i < own->all->len; i++) {
        if (!g_str_equal(version_of(own->all->pdata[i]), base_version) &&
            g_hash_table_remove(left, service_of(own->all->pdata[i])))
            g_ptr_array_add(own->chosen, own->all->pdata[i]);
    }
    if (!own->chosen->len)
        set_missing(error, own, "base_version", "other version of a service that ran",
                    base_version);
    return own->chosen->len > 0;
}

// A service that only one side has would pass for a change. If the sides share none, the service's
// name has changed with the version, and all stay.
static void keep_shared_services(struct side *side, const struct side *other)
{
    g_autoptr(GHashTable) services = services_of(other->chosen);
    g_autoptr(GPtrArray) shared = g_ptr_array_new();

    for (guint i = 0; i < side->chosen->len; i++) {
        if (g_hash_table_contains(services, service_of(side->chosen->pdata[i])))
            g_ptr_array_add(shared, side->chosen->pdata[i]);
    }
    if (!shared->len)
        return;
    g_ptr_array_unref(side->chosen);
    side->chosen = g_steal_pointer(&shared);
}

static struct label_filter *filter_of(const struct side *side, const struct label_filter *others)
{
    struct label_filter *filter = label_filter_select(others, is_not_version);

    for (guint i = 0; i < side->chosen->len; i++) {
        label_filter_add(filter, "version", version_of(side->chosen->pdata[i]));
        label_filter_add_alternative(filter, side->chosen->pdata[i]);
    }
    return filter;
}

static struct time_range last_hour_of(const struct side *side, const struct label_filter *filter)
{
    struct time_range ran = {INT64_MAX, 0};

    for (guint i = 0; i < side->log->spans->len; i++) {
        const struct version_span *span = version_log_span(side->log, i);

        if (label_filter_matches(filter, span->labels))
            ran = (struct time_range){MIN(ran.from_ms, span->from_ms), MAX(ran.to_ms, span->to_ms)};
    }
    return (struct time_range){MAX(ran.from_ms, ran.to_ms - LIVE_BASE_MS), ran.to_ms};
}

bool version_choice_apply(const struct request *request, struct profile_query *query,
                          GError **error)
{
    struct past_query *past = &query->past;
    const bool is_live = !past_has_range(past);
    const struct time_range range =
        is_live ? (struct time_range){past->now_ms - 1, INT64_MAX} : past->range;
    const struct time_range base_range = past_has_base(past) ? past->base
                                         : is_live           ? ALL_OF_HISTORY
                                                             : range;
    const struct label_condition *named = label_filter_find(query->filter, "version");
    g_autoptr(label_filter_t) others = label_filter_select(query->filter, is_not_version);
    g_auto(side_t) own = {.place = is_live ? "running now" : "in that range"};
    g_auto(side_t) base = {.place = past_has_base(past) ? "between base_from and base_to"
                                    : is_live           ? "in history"
                                                        : own.place};

    if (!side_read(&own, request, range, others, error) ||
        !side_read(&base, request, base_range, others, error) ||
        !choose_version(&base, "base_version", query->base_version, error) ||
        !(named ? choose_named(&own, named, error) : choose_newest_others(&own, &base, error)))
        return false;
    keep_shared_services(&own, &base);
    keep_shared_services(&base, &own);
    label_filter_free(query->filter);
    query->filter = filter_of(&own, others);
    query->base_filter = filter_of(&base, others);
    if (!past_has_base(past)) {
        g_autoptr(label_filter_t) filter =
            label_filter_select(query->base_filter, version_labels_include);

        past->base = is_live ? last_hour_of(&base, filter) : range;
    }

    g_autofree char *own_names = list(own.chosen);
    g_autofree char *base_names = list(base.chosen);
    query->versions_note =
        g_strdup_printf("this is version %s; its base is %s", own_names, base_names);
    return true;
}
