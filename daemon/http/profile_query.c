#include "http/profile_query.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "collect/capture.h"
#include "process/revision.h"
#include "profile/request_log.h"

#define DEFAULT_SECONDS 30
#define MAX_SECONDS     3600

static bool read_seconds(struct profile_query *query, const struct parameter *given, GError **error)
{
    if (!parse_duration(given->value, &query->duration_ns, error))
        return false;
    if (query->duration_ns > MAX_SECONDS * NS_PER_SECOND) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "'%s' is too long; the limit is %d seconds",
                    given->value, MAX_SECONDS);
        return false;
    }
    return true;
}

static bool read_past(struct profile_query *query, const struct parameter *given, GError **error)
{
    return past_query_read(&query->past, given, error);
}

static bool read_type(struct profile_query *query, const struct parameter *given, GError **error)
{
    query->type = profile_type_find(given->value, error);
    return query->type != NULL;
}

static bool read_format(struct profile_query *query, const struct parameter *given, GError **error)
{
    query->format = format_find(given->value, error);
    return query->format != NULL;
}

static bool read_view(struct profile_query *query, const struct parameter *given, GError **error)
{
    return view_read(&query->view, given->name, given->value, error);
}

static bool read_keep(struct profile_query *query, const struct parameter *given, GError **error)
{
    return parse_boolean(given->value, &query->keeps, error);
}

static bool read_id(struct profile_query *query, const struct parameter *given,
                    G_GNUC_UNUSED GError **error)
{
    g_free(query->id);
    query->id = g_strdup(given->value);
    return true;
}

static bool read_request(struct profile_query *query, const struct parameter *given, GError **error)
{
    if (slow_request_id_start(given->value) < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "'%s' is no request's id; /requests lists them", given->value);
        return false;
    }
    g_free(query->request);
    query->request = g_ascii_strdown(given->value, -1);
    return true;
}

static bool read_native(struct profile_query *query, const struct parameter *given, GError **error)
{
    return parse_boolean(given->value, &query->wants_native, error);
}

static bool read_pid(struct profile_query *query, const struct parameter *given, GError **error)
{
    pid_t pid = 0;

    if (!parse_pid(given->value, &pid, error))
        return false;

    g_autofree char *label = g_strdup_printf("%d", pid);
    label_filter_add(query->filter, given->name, label);
    g_array_append_val(query->pids, pid);
    return true;
}

static bool read_label(struct profile_query *query, const struct parameter *given, GError **error)
{
    if (!*given->value) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "no value is given, and no label is empty");
        return false;
    }
    label_filter_add(query->filter, given->name, given->value);
    return true;
}

static bool read_version(struct profile_query *query, const struct parameter *given, GError **error)
{
    g_autofree char *version = revision_parse(given->value, error);

    if (version)
        label_filter_add(query->filter, given->name, version);
    return version != NULL;
}

static bool read_base_version(struct profile_query *query, const struct parameter *given,
                              GError **error)
{
    g_free(query->base_version);
    query->base_version = revision_parse(given->value, error);
    return query->base_version != NULL;
}

static const struct reader {
    const char *name;
    bool (*read)(struct profile_query *query, const struct parameter *given, GError **error);
    bool may_repeat;
    bool suits_kept; // it may go with `id`
} readers[] = {
    {.name = "seconds", .read = read_seconds},
    {.name = "last", .read = read_past},
    {.name = "from", .read = read_past},
    {.name = "to", .read = read_past},
    {.name = "base_from", .read = read_past},
    {.name = "base_to", .read = read_past},
    {.name = "base_version", .read = read_base_version},
    {.name = "type", .read = read_type},
    {.name = "format", .read = read_format, .suits_kept = true},
    {.name = "by", .read = read_view, .suits_kept = true},
    {.name = "by_thread", .read = read_view, .suits_kept = true},
    {.name = "sort", .read = read_view, .suits_kept = true},
    {.name = "limit", .read = read_view, .suits_kept = true},
    {.name = "focus", .read = read_view, .suits_kept = true},
    {.name = "hide_gems", .read = read_view, .suits_kept = true},
    {.name = "idle", .read = read_view, .suits_kept = true},
    {.name = "per", .read = read_view, .suits_kept = true},
    {.name = "keep", .read = read_keep},
    {.name = "id", .read = read_id, .suits_kept = true},
    {.name = "request", .read = read_request},
    {.name = "native", .read = read_native},
    {.name = "pid", .read = read_pid, .may_repeat = true},
    {.name = "process", .read = read_label, .may_repeat = true},
    {.name = "thread", .read = read_label, .may_repeat = true},
    {.name = "ruby", .read = read_label, .may_repeat = true},
    {.name = "jit", .read = read_label, .may_repeat = true},
    {.name = "service", .read = read_label, .may_repeat = true},
    {.name = "version", .read = read_version, .may_repeat = true},
    {.name = "endpoint", .read = read_label, .may_repeat = true},
    {.name = "unit", .read = read_label, .may_repeat = true},
    {.name = "container_id", .read = read_label, .may_repeat = true},
    {.name = "container", .read = read_label, .may_repeat = true},
    {.name = "pod", .read = read_label, .may_repeat = true},
    {.name = "namespace", .read = read_label, .may_repeat = true},
    {.name = "mode", .read = read_label, .may_repeat = true},
    {.name = "state", .read = read_label, .may_repeat = true},
    {.name = "gvl_holder", .read = read_label, .may_repeat = true},
    {.name = "peer", .read = read_label, .may_repeat = true},
    {.name = "phase", .read = read_label, .may_repeat = true},
    {.name = "kind", .read = read_label, .may_repeat = true},
    {.name = "reason", .read = read_label, .may_repeat = true},
    {.name = "class", .read = read_label, .may_repeat = true},
    {.name = "cause", .read = read_label, .may_repeat = true},
    {.name = "feature", .read = read_label, .may_repeat = true},
};

static const struct reader *find_reader(const char *name, GError **error)
{
    g_autoptr(GString) choices = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
        if (g_ascii_strcasecmp(name, readers[i].name) == 0)
            return &readers[i];
        g_string_append_printf(choices, "%s%s", i > 0 ? ", " : "", readers[i].name);
    }
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "unknown parameter '%s'; the choices are: %s",
                name, choices->str);
    return NULL;
}

// `given` has each reader's value, or NULL.
static bool check_suits_kept(const char *const *given, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
        if (given[i] && !readers[i].suits_kept) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                        "%s cannot go with id, which names a finished profile", readers[i].name);
            return false;
        }
    }
    return true;
}

// The profile is finished, and is of wall time.
static bool check_suits_request(const struct profile_query *query, const char *const *given,
                                GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
        const struct reader *reader = &readers[i];

        if (!given[i] || reader->suits_kept || reader->read == read_request ||
            reader->read == read_keep ||
            (reader->read == read_type && query->type->kind == PROFILE_WALL))
            continue;
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "%s cannot go with request, which names the wall profile of one request",
                    reader->name);
        return false;
    }
    return true;
}

static bool check_fit(const struct profile_query *query, GError **error)
{
    const bool is_past = past_has_range(&query->past);

    if (query->duration_ns && is_past)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "seconds is for the future, and last and from for the past; give one of them");
    else if (query->type->is_reading && (is_past || profile_query_has_base(query)))
        g_set_error(
            error, RBLOUPE_ERROR, ERROR_USAGE,
            "history has no heaps; give seconds for what grows, or ask it for rss or retained");
    else if (query->view.per && !query->id && !profile_query_has_base(query))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "per is the unit of a comparison; give base_from or base_version too");
    else if (query->wants_native && (is_past || profile_query_has_base(query)))
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "history has no native frames; native goes with seconds alone");
    else
        return !query->wants_native || capture_check_native(query->type, error);
    return false;
}

// by_thread suits any format, since it also asks history for the threads' labels.
static bool fit_format_to_view(struct profile_query *query, bool has_format, GError **error)
{
    struct view view = query->view;

    if (!has_format && (*view.by || view.sort || view.limit))
        query->format = format_find("summary", NULL);
    view.by_thread &= query->format->has_tables;
    return format_check_view(query->format, &view, error);
}

struct profile_query *profile_query_parse(const struct parameter *parameters, size_t count,
                                          GError **error)
{
    g_autoptr(profile_query_t) query = g_new(struct profile_query, 1);
    const char *earlier[G_N_ELEMENTS(readers)] = {NULL};

    *query = (struct profile_query){
        .past = past_query_new(),
        .type = &profile_types[PROFILE_CPU],
        .format = format_default(),
        .filter = label_filter_new(),
        .pids = g_array_new(FALSE, FALSE, sizeof(pid_t)),
    };
    for (size_t i = 0; i < count; i++) {
        const struct reader *reader = find_reader(parameters[i].name, error);
        if (!reader)
            return NULL;
        // Scrapers may repeat `seconds`, with the same value.
        if (earlier[reader - readers] && !reader->may_repeat &&
            !g_str_equal(earlier[reader - readers], parameters[i].value)) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "%s is given more than once",
                        reader->name);
            return NULL;
        }
        earlier[reader - readers] = parameters[i].value;

        const struct parameter given = {.name = reader->name, .value = parameters[i].value};
        if (!reader->read(query, &given, error)) {
            g_prefix_error(error, "%s: ", reader->name);
            return NULL;
        }
    }
    if (query->id && !check_suits_kept(earlier, error))
        return NULL;
    if (query->request && !check_suits_request(query, earlier, error))
        return NULL;
    if (!past_query_finish(&query->past, error) || !check_fit(query, error) ||
        !fit_format_to_view(query, earlier[find_reader("format", NULL) - readers] != NULL, error))
        return NULL;
    if (!query->duration_ns && !query->type->is_reading)
        query->duration_ns = DEFAULT_SECONDS * NS_PER_SECOND;
    return g_steal_pointer(&query);
}

bool profile_query_has_base(const struct profile_query *query)
{
    return query->base_version || past_has_base(&query->past);
}

void profile_query_free(struct profile_query *query)
{
    if (!query)
        return;
    label_filter_free(query->filter);
    g_array_unref(query->pids);
    label_filter_free(query->base_filter);
    g_free(query->base_version);
    g_free(query->versions_note);
    g_free(query->id);
    g_free(query->request);
    g_free(query);
}
