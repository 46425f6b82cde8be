#include "http/requests_route.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "collect/windows.h"
#include "format/request_report.h"
#include "http/range_query.h"
#include "store/label_level.h"
#include "store/request_history.h"

#define DEFAULT_LAST_MS 3600000
#define CLAIM           (8 << 20) // a window's record, the sum, and the reply
#define DIGITS          15

bool requests_are_followed(const struct http_context *context)
{
    return context->history && windows_have_requests(context->history->windows);
}

static bool has_ended(const struct slow_request *request, const struct request_log *log)
{
    for (guint i = 0; i < log->slow->len; i++) {
        const struct slow_request *other = ((struct kept_request *)log->slow->pdata[i])->request;

        if (other->id == request->id && llabs(other->start_ns - request->start_ns) < NS_PER_SECOND)
            return true;
    }
    return false;
}

static void add_running(const GPtrArray *running, const struct range_query *query,
                        struct request_log *log)
{
    const struct time_range range = query->past.range;

    for (guint i = 0; i < running->len; i++) {
        struct slow_request *slow = running->pdata[i];

        if (slow->start_ns / NS_PER_MS < range.to_ms &&
            label_filter_matches(query->filter, slow->labels) && !has_ended(slow, log))
            request_log_add_slow(log, slow);
    }
    request_log_trim_slow(log, REQUEST_HISTORY_SLOW, REQUEST_HISTORY_SLOW);
}

static json_t *list_notes(const struct request *request, const struct request_query *query,
                          const struct request_log *log)
{
    g_autofree char *mismatch =
        g_hash_table_size(log->rows) ? NULL : filter_miss_explain(query->miss);
    json_t *notes = json_array();

    if (!requests_are_followed(request->context))
        json_array_append_new(notes,
                              json_string("this rbloupe has --no-requests, so it adds none"));
    else if (!log->duration_ms)
        json_array_append_new(notes, json_string("there is no history of requests in that range"));
    else if (mismatch && g_utf8_validate(mismatch, -1, NULL))
        json_array_append_new(notes, json_string(mismatch));
    if (log->lacks_processes && label_level_for(query->filter) < LABELS_NO_INSTANCE)
        json_array_append_new(notes,
                              json_string("some of this range was stored without the labels of "
                                          "its processes, so the filter misses those counts"));
    return notes;
}

static json_t *make_report(const struct request *request, const struct range_query *query,
                           GError **error)
{
    g_autoptr(filter_miss_t) miss = filter_miss_new(query->filter);
    const struct request_query wanted = {query->past.range, query->filter, miss,
                                         request_cancel(request)};
    struct time_range covered;
    // First, or one that ends between the two would be in neither.
    g_autoptr(GPtrArray) running = sampler_list_slow_requests(request->context->sampler);
    g_autoptr(request_log_t) log =
        request_history_read(request->context->history, &wanted, &covered, error);

    if (!log)
        return NULL;
    add_running(running, query, log);

    json_t *report = covered.to_ms ? json_pack("{sf,sf}", "from", past_seconds(covered.from_ms),
                                               "to", past_seconds(covered.to_ms))
                                   : json_object();
    json_object_set_new(report, "notes", list_notes(request, &wanted, log));
    json_object_update_new(report, request_report_json(log));
    return report;
}

struct reply requests_route(const struct request *request)
{
    const struct range_syntax syntax = {"format", (const char *const[]){"endpoint", NULL},
                                        DEFAULT_LAST_MS};
    g_auto(range_query_t) query = {0};
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;

    if (!range_query_parse(request, &syntax, &query, &error))
        return reply_text(HTTP_BAD_REQUEST, "%s", error->message);

    const bool wants_text = query.choice && g_ascii_strcasecmp(query.choice, "text") == 0;
    if (query.choice && !wants_text && g_ascii_strcasecmp(query.choice, "json") != 0)
        return reply_text(HTTP_BAD_REQUEST,
                          "format: unknown format '%s'; the choices are: json, text", query.choice);
    if (!past_check(request->context, &profile_types[PROFILE_CPU], &error) ||
        !request_claim_memory(request, &claim, 0, CLAIM, &error))
        return reply_error(error);

    json_t *report = make_report(request, &query, &error);
    if (!report)
        return reply_error(error);
    if (!wants_text)
        return (struct reply){
            .status = HTTP_OK,
            .content_type = "application/json",
            .body = json_finish(report, JSON_INDENT(2) | JSON_REAL_PRECISION(DIGITS))};

    GBytes *text = request_report_text(report);
    json_decref(report);
    return (struct reply){
        .status = HTTP_OK, .content_type = "text/plain; charset=utf-8", .body = text};
}

static struct slow_request *find_running(struct sampler *sampler, const char *id)
{
    g_autoptr(GPtrArray) running = sampler_list_slow_requests(sampler);

    for (guint i = 0; i < running->len; i++) {
        g_autofree char *own = slow_request_id(running->pdata[i]);

        if (g_ascii_strcasecmp(own, id) == 0)
            return slow_request_ref(running->pdata[i]);
    }
    return NULL;
}

// Each sample gets the request's labels, and its id.
static struct profile *copy_profile(const struct slow_request *request, const char *id)
{
    const struct profile *own = request->profile;
    const GArray *timeline = profile_timeline(own);
    g_autoptr(const_labels) common = labels_with(request->labels, "request", id);
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    struct profile *profile = profile_new(
        &(struct profile_header){&profile_types[PROFILE_WALL], profile_header(own)->period,
                                 request->start_ns, request->duration_ns});
    const char *pid = labels_find(request->labels, "pid");

    if (timeline)
        profile_keep_timeline(profile);
    for (uint32_t i = 0; i < (timeline ? timeline->len : profile_row_count(own)); i++) {
        const struct profile_event *event =
            timeline ? &g_array_index(timeline, struct profile_event, i) : NULL;
        struct sample sample =
            profile_sample_of_row(own, profile_row(own, event ? event->row : i), frames);
        g_autoptr(const_labels) labels = labels_joined(sample.labels, common);

        if (event) {
            sample.time_ns = event->time_ns;
            sample.count = event->count;
            sample.weight = event->weight;
        }
        sample.pid = pid ? (uint32_t)g_ascii_strtoull(pid, NULL, 10) : 0;
        sample.tid = SAMPLE_MADE_UP_TID;
        sample.labels = labels;
        profile_add(profile, &sample);
    }
    profile_add_comment(profile, "%s%s",
                        labels_find(request->labels, "endpoint")
                            ? labels_find(request->labels, "endpoint")
                            : "a request",
                        request->is_running ? ", which is still running" : "");
    return profile;
}

struct profile *requests_find_profile(const struct request *request, const char *id, GError **error)
{
    struct http_context *context = request->context;
    g_autoptr(slow_request_t) found = find_running(context->sampler, id);

    if (!found && context->history)
        found = request_history_find(context->history, id, request_cancel(request), error);
    return found ? copy_profile(found, id) : NULL;
}
