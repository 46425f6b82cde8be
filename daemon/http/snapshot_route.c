#include "http/snapshot_route.h"

#include "base/error.h"
#include "base/parse.h"
#include "http/availability.h"
#include "inspect/threads/in_worker.h"
#include "inspect/threads/with_workers.h"
#include "process/stalls.h"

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

static GBytes *take_one(pid_t pid, bool is_worker G_GNUC_UNUSED, void *data, GError **error)
{
    const struct snapshot_query *query = data;
    g_auto(ruby_process_t) process = {0};
    GBytes *text = NULL;

    begin_turn(pid);
    if (sampler_open_process(query->sampler, pid, &process, error))
        text = snapshot_in_worker(&process.ruby, query->wants_json, NULL, error);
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
    return snapshot_with_workers(&(struct snapshot_taker){take_one, query, query->wants_json, pids},
                                 query->pid, error);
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
