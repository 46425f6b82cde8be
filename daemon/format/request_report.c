#include "format/request_report.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/latencies.h"

#define TEXT_ENDPOINTS 50
#define TEXT_SLOWEST   30
#define TEXT_WAITS     3

static json_t *seconds_of(double time_ns)
{
    return json_real(round(time_ns / 1000) / 1e6);
}

static void set_text(json_t *object, const char *key, const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;

    if (valid)
        json_object_set_new(object, key, json_string(valid));
}

static void set_percentile(json_t *object, const char *key, const struct endpoint_row *row,
                           double share)
{
    json_object_set_new(
        object, key,
        seconds_of((double)MIN(latencies_percentile(row->latencies, share), row->max_ns)));
}

// Where some were not seen, those that were are the longer ones, and only the longest is true.
static json_t *describe_endpoint(const struct endpoint_row *row)
{
    json_t *object = json_object();

    set_text(object, "service", labels_find(row->labels, "service"));
    set_text(object, "endpoint", labels_find(row->labels, "endpoint"));
    if (row->max_ns)
        json_object_set_new(object, "max_seconds", seconds_of((double)row->max_ns));
    if (row->is_uncounted)
        return object;
    json_object_set_new(object, "count", json_integer(llround(MIN(row->count, 1e18))));
    if (row->time_ns.count > 0 && row->latencies->len) {
        json_object_set_new(object, "seconds",
                            seconds_of(row->time_ns.amount / row->time_ns.count * row->count));
        set_percentile(object, "p50_seconds", row, 0.5);
        set_percentile(object, "p90_seconds", row, 0.9);
        set_percentile(object, "p99_seconds", row, 0.99);
    }
    if (row->cpu_ns.count > 0)
        json_object_set_new(object, "cpu_seconds",
                            seconds_of(row->cpu_ns.amount / row->cpu_ns.count * row->count));
    if (row->waits.count > 0)
        json_object_set_new(object, "waits_per_request",
                            json_real(round(100 * row->waits.amount / row->waits.count) / 100));
    return object;
}

static json_t *describe_waits(const GArray *waits)
{
    json_t *list = json_array();

    for (guint i = 0; i < MIN(waits->len, REQUEST_LOG_WAITS); i++) {
        const struct request_wait *wait = &g_array_index(waits, struct request_wait, i);
        json_t *object = json_object();

        set_text(object, "peer", wait->peer);
        json_object_set_new(object, "count", json_integer(wait->count));
        json_object_set_new(object, "seconds", seconds_of((double)wait->time_ns));
        set_text(object, "place", wait->place);
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *describe_slow(const struct kept_request *kept)
{
    const struct slow_request *request = kept->request;
    const char *pid = labels_find(request->labels, "pid");
    g_autofree char *id = slow_request_id(request);
    json_t *object = json_object();
    json_t *states = json_object();

    set_text(object, "id", id);
    set_text(object, "service", labels_find(request->labels, "service"));
    set_text(object, "endpoint", labels_find(request->labels, "endpoint"));
    if (pid)
        json_object_set_new(object, "pid", json_integer(g_ascii_strtoll(pid, NULL, 10)));
    set_text(object, "thread", labels_find(request->labels, "thread"));
    json_object_set_new(object, "start", seconds_of((double)request->start_ns));
    json_object_set_new(object, "seconds", seconds_of((double)request->duration_ns));
    if (request->is_running)
        json_object_set_new(object, "running", json_true());
    if (request->may_be_older)
        json_object_set_new(object, "may_be_older", json_true());
    for (enum thread_state state = 0; state < THREAD_STATE_COUNT; state++) {
        if (kept->states_ns[state])
            json_object_set_new(states, thread_state_name(state),
                                seconds_of((double)kept->states_ns[state]));
    }
    json_object_set_new(object, "states", states);
    set_text(object, "gvl_holder", kept->gvl_holder);
    json_object_set_new(object, "waits", describe_waits(request->waits));
    return object;
}

static int most_time_first(const void *left, const void *right)
{
    const struct endpoint_row *a = left;
    const struct endpoint_row *b = right;

    if (a->time_ns.amount != b->time_ns.amount)
        return a->time_ns.amount < b->time_ns.amount ? 1 : -1;
    return g_strcmp0(labels_find(a->labels, "endpoint"), labels_find(b->labels, "endpoint"));
}

json_t *request_report_json(const struct request_log *log)
{
    g_autoptr(GList) rows = g_list_sort(g_hash_table_get_values(log->rows), most_time_first);
    json_t *endpoints = json_array();
    json_t *slowest = json_array();

    for (const GList *link = rows; link; link = link->next)
        json_array_append_new(endpoints, describe_endpoint(link->data));
    for (guint i = 0; i < log->slow->len; i++)
        json_array_append_new(slowest, describe_slow(log->slow->pdata[i]));
    return json_pack("{so,so}", "endpoints", endpoints, "slowest", slowest);
}

// With `divisor` 0, or no such number, it is a dash.
static void append_time(GString *text, int width, const json_t *seconds, double divisor)
{
    g_autofree char *time =
        seconds && divisor > 0
            ? profile_type_amount(
                  &profile_types[PROFILE_WALL],
                  llround(CLAMP(json_number_value(seconds) / divisor, 0, 1e9) * NS_PER_SECOND))
            : g_strdup("-");

    g_string_append_printf(text, "%*s", width, time);
}

static void append_number(GString *text, int width, const json_t *number, int decimals)
{
    if (number)
        g_string_append_printf(text, "%*.*f", width, decimals, json_number_value(number));
    else
        g_string_append_printf(text, "%*s", width, "-");
}

static void append_field(GString *text, const char *before, const json_t *object, const char *key)
{
    if (json_object_get(object, key))
        text_append_printable(g_string_append(text, before),
                              json_string_value(json_object_get(object, key)));
}

static void append_endpoint(GString *text, const json_t *row)
{
    const json_t *count = json_object_get(row, "count");

    append_number(text, 8, count, 0);
    append_time(text, 11, json_object_get(row, "p50_seconds"), 1);
    append_time(text, 11, json_object_get(row, "p99_seconds"), 1);
    append_time(text, 11, json_object_get(row, "max_seconds"), 1);
    append_time(text, 11, json_object_get(row, "cpu_seconds"), json_number_value(count));
    append_number(text, 7, json_object_get(row, "waits_per_request"), 1);
    append_field(text, "  ", row, "endpoint");
    append_field(text, "  ", row, "service");
    g_string_append_c(text, '\n');
}

static void append_slow(GString *text, const json_t *request)
{
    g_autoptr(GDateTime) start =
        g_date_time_new_from_unix_utc((gint64)json_number_value(json_object_get(request, "start")));
    g_autofree char *time = start ? g_date_time_format(start, "%FT%TZ") : NULL;
    const json_t *waits = json_object_get(request, "waits");
    const char *separator = "\n             ";
    const char *state;
    json_t *seconds;

    append_time(text, 11, json_object_get(request, "seconds"), 1);
    append_field(text, "  ", request, "endpoint");
    g_string_append_printf(text, "  %s%s%s  pid %" JSON_INTEGER_FORMAT,
                           json_object_get(request, "running") ? "running since " : "",
                           time ? time : "",
                           json_object_get(request, "may_be_older") ? " or earlier" : "",
                           json_integer_value(json_object_get(request, "pid")));
    append_field(text, "  request=", request, "id");
    json_object_foreach(json_object_get(request, "states"), state, seconds)
    {
        g_string_append_printf(text, "%s%s ", separator, state);
        append_time(text, 0, seconds, 1);
        separator = ", ";
    }
    append_field(text, "; the GVL was with ", request, "gvl_holder");
    for (size_t i = 0; i < MIN(json_array_size(waits), TEXT_WAITS); i++) {
        const json_t *wait = json_array_get(waits, i);
        const json_int_t count = json_integer_value(json_object_get(wait, "count"));

        append_time(g_string_append(text, "\n             "), 0, json_object_get(wait, "seconds"),
                    1);
        g_string_append_printf(text, " in %" JSON_INTEGER_FORMAT " wait%s", count,
                               count == 1 ? "" : "s");
        append_field(text, " for ", wait, "peer");
        append_field(text, " at ", wait, "place");
    }
    g_string_append_c(text, '\n');
}

static void append_list(GString *text, const json_t *list, size_t limit,
                        void (*append)(GString *text, const json_t *item))
{
    for (size_t i = 0; i < MIN(json_array_size(list), limit); i++)
        append(text, json_array_get(list, i));
    if (json_array_size(list) > limit)
        g_string_append_printf(text, "and %zu more, which format=json lists\n",
                               json_array_size(list) - limit);
}

static void append_note(GString *text, const json_t *note)
{
    text_append_printable(g_string_append(text, "Note: "), json_string_value(note));
    g_string_append_c(text, '\n');
}

GBytes *request_report_text(const json_t *report)
{
    const json_t *slowest = json_object_get(report, "slowest");
    GString *text = g_string_new(NULL);

    append_list(text, json_object_get(report, "notes"), SIZE_MAX, append_note);
    g_string_append_printf(text, "%8s%11s%11s%11s%11s%7s  ENDPOINT\n", "COUNT", "P50", "P99", "MAX",
                           "CPU EACH", "WAITS");
    append_list(text, json_object_get(report, "endpoints"), TEXT_ENDPOINTS, append_endpoint);
    if (json_array_size(slowest))
        g_string_append(text, "\nThe slowest; /profile?request=ID has each one's profile:\n");
    append_list(text, slowest, TEXT_SLOWEST, append_slow);
    return g_string_free_to_bytes(text);
}
