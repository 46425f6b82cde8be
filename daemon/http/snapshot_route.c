#include "http/snapshot_route.h"

#include "base/error.h"
#include "base/parse.h"
#include "http/availability.h"
#include "inspect/threads/print.h"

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

    g_auto(ruby_process_t) process = {0};
    g_autoptr(snapshot_t) snapshot =
        sampler_open_process(request->context->sampler, query.pid, &process, &error)
            ? snapshot_take(&process.ruby, &error)
            : NULL;
    if (!snapshot)
        return reply_text(error->code == ERROR_NO_PROCESS ? HTTP_NOT_FOUND : HTTP_UNPROCESSABLE,
                          "%s", error->message);
    return (struct reply){
        .status = HTTP_OK,
        .content_type = query.wants_json ? "application/json" : "text/plain; charset=utf-8",
        .body = query.wants_json ? snapshot_to_json(snapshot) : snapshot_to_text(snapshot),
    };
}
