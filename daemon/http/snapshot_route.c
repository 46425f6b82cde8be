#include "http/snapshot_route.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "http/availability.h"
#include "inspect/threads/in_worker.h"
#include "inspect/threads/with_workers.h"
#include "process/stalls.h"
#include "profile/request.h"

// Each takes a worker. A process has one at a time, so that its stall costs only one.
#define MAX_AT_ONCE 4

static struct {
    GMutex lock;
    GCond freed;
    GSList *pids;
} under_way;

struct snapshot_query {
    struct sampler *sampler;
    pid_t pid;
    bool wants_json;
    GPtrArray *running; // of struct slow_request, as last listed
};

static bool read_parameter(const struct parameter *given, struct snapshot_query *query,
                           GError **error)
{
    if (g_ascii_strcasecmp(given->name, "pid") == 0) {
        if (query->pid)
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "pid is given more than once");
        else if (!parse_pid(given->value, &query->pid, error))
            g_prefix_error(error, "pid: ");
    } else if (g_ascii_strcasecmp(given->name, "format") == 0) {
        query->wants_json = g_ascii_strcasecmp(given->value, "json") == 0;
        if (!query->wants_json && g_ascii_strcasecmp(given->value, "text") != 0)
            g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                        "format: unknown format '%s'; the choices are: text, json", given->value);
    } else {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "unknown parameter '%s'; the choices are: pid, format", given->name);
    }
    return *error == NULL;
}

static void begin_turn(pid_t pid)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&under_way.lock);

    while (g_slist_length(under_way.pids) == MAX_AT_ONCE ||
           g_slist_find(under_way.pids, GINT_TO_POINTER(pid)))
        g_cond_wait(&under_way.freed, &under_way.lock);
    under_way.pids = g_slist_prepend(under_way.pids, GINT_TO_POINTER(pid));
}

static void end_turn(pid_t pid)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&under_way.lock);

    under_way.pids = g_slist_remove(under_way.pids, GINT_TO_POINTER(pid));
    g_cond_broadcast(&under_way.freed);
}

static int compare_starts(const void *left, const void *right)
{
    const struct slow_request *a = *(const struct slow_request *const *)left;
    const struct slow_request *b = *(const struct slow_request *const *)right;

    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

// The process's requests whose start is known. If they are too many for a snapshot, the oldest.
static GPtrArray *requests_of(const GPtrArray *running, pid_t pid)
{
    GPtrArray *own = g_ptr_array_new_with_free_func((GDestroyNotify)slow_request_unref);

    for (guint i = 0; i < running->len; i++) {
        struct slow_request *request = running->pdata[i];
        const char *label = labels_find(request->labels, "pid");

        if (request->context && label && g_ascii_strtoll(label, NULL, 10) == pid)
            g_ptr_array_add(own, slow_request_ref(request));
    }
    g_ptr_array_sort(own, compare_starts);
    g_ptr_array_set_size(own, (gint)MIN(own->len, SNAPSHOT_MAX_STARTS));
    return own;
}

static struct known_starts starts_of(const GPtrArray *requests)
{
    const int64_t epoch_ns = clock_now_ns() - clock_read_ns(CLOCK_REALTIME);
    struct known_starts starts = {.count = requests->len};

    for (guint i = 0; i < requests->len; i++) {
        const struct slow_request *request = requests->pdata[i];

        starts.items[i] = (struct known_start){request->context, epoch_ns + request->start_ns};
    }
    return starts;
}

static gboolean is_same_request(const void *left, const void *right)
{
    return ((const struct slow_request *)left)->id == ((const struct slow_request *)right)->id;
}

// Returns whether any had ended.
static bool drop_ended(struct snapshot_query *query, GPtrArray *requests)
{
    const guint count = requests->len;

    g_ptr_array_unref(query->running);
    query->running = sampler_list_slow_requests(query->sampler);
    for (guint i = count; i-- > 0;) {
        if (!g_ptr_array_find_with_equal_func(query->running, requests->pdata[i], is_same_request,
                                              NULL))
            g_ptr_array_remove_index(requests, i);
    }
    return requests->len < count;
}

// A thread whose request ended meanwhile may have been read in its next one, and given the age of
// the former. Then the snapshot is taken again, each time with fewer starts.
static GBytes *take_with_starts(struct snapshot_query *query, const struct ruby *ruby,
                                GError **error)
{
    g_autoptr(GPtrArray) requests = requests_of(query->running, ruby->memory.pid);

    for (;;) {
        const struct known_starts starts = starts_of(requests);
        GBytes *text = snapshot_in_worker(ruby, query->wants_json, &starts, error);

        if (!text || !requests->len || !drop_ended(query, requests))
            return text;
        g_bytes_unref(text);
    }
}

static GBytes *take_one(pid_t pid, bool is_worker G_GNUC_UNUSED, void *data, GError **error)
{
    struct snapshot_query *query = data;
    g_auto(ruby_process_t) process = {0};
    GBytes *text = NULL;

    begin_turn(pid);
    if (sampler_open_process(query->sampler, pid, &process, error))
        text = take_with_starts(query, &process.ruby, error);
    if (stall_holds(stall_subject_of_process(pid)))
        sampler_note_stall(query->sampler, pid);
    end_turn(pid);
    return text;
}

// Only processes that are profiled, and so in the daemon's scope, count as workers.
static GBytes *take(struct snapshot_query *query, GError **error)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(query->sampler);
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));

    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];

        if (report->status == PROCESS_PROFILING)
            g_array_append_val(pids, report->pid);
    }
    query->running = sampler_list_slow_requests(query->sampler);

    GBytes *text = snapshot_with_workers(
        &(struct snapshot_taker){take_one, query, query->wants_json, pids}, query->pid, error);
    g_clear_pointer(&query->running, g_ptr_array_unref);
    return text;
}

struct reply snapshot_route(const struct request *request)
{
    struct snapshot_query query = {.sampler = request->context->sampler};
    g_autoptr(GError) error = NULL;

    for (size_t i = 0; i < request->parameter_count; i++) {
        if (!read_parameter(&request->parameters[i], &query, &error))
            return reply_text(HTTP_BAD_REQUEST, "%s", error->message);
    }
    if (!query.pid)
        return reply_text(HTTP_BAD_REQUEST, "pid is missing; /processes lists the choices");
    // This also keeps a client to the processes in the daemon's scope.
    if (!availability_check_pids(request->context, &query.pid, 1, &error))
        return reply_text(HTTP_NOT_FOUND, "%s", error->message);

    GBytes *text = take(&query, &error);
    if (!text)
        return error->code == ERROR_NO_PROCESS ? reply_text(HTTP_NOT_FOUND, "%s", error->message)
                                               : reply_error(error);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = query.wants_json ? "application/json" : "text/plain; charset=utf-8",
        .body = text,
    };
}
