#include "http/snapshot_route.h"

#include "base/error.h"
#include "base/parse.h"
#include "http/availability.h"
#include "inspect/threads/in_worker.h"
#include "process/stalls.h"

// Each takes a worker. A process has one at a time, so that its stall costs only one.
#define MAX_AT_ONCE 4

static struct {
    GMutex lock;
    GCond freed;
    GSList *pids;
} under_way;

struct snapshot_query {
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

static GBytes *take(struct sampler *sampler, const struct snapshot_query *query, GError **error)
{
    g_auto(ruby_process_t) process = {0};
    GBytes *text = NULL;

    begin_turn(query->pid);
    if (sampler_open_process(sampler, query->pid, &process, error))
        text = snapshot_in_worker(&process.ruby, query->wants_json, error);
    if (stall_holds(stall_subject_of_process(query->pid)))
        sampler_note_stall(sampler, query->pid);
    end_turn(query->pid);
    return text;
}

struct reply snapshot_route(const struct request *request)
{
    struct snapshot_query query = {0};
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

    GBytes *text = take(request->context->sampler, &query, &error);
    if (!text)
        return error->code == ERROR_NO_PROCESS ? reply_text(HTTP_NOT_FOUND, "%s", error->message)
                                               : reply_error(error);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = query.wants_json ? "application/json" : "text/plain; charset=utf-8",
        .body = text,
    };
}
