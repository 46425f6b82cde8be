#include "http/processes_route.h"

#include "http/availability.h"
#include "json.h"
#include "profile/profile_type.h"

// A reason may quote a target's paths, and jansson refuses what is not UTF-8.
static json_t *json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return json_string(valid);
}

static json_t *describe_process(const struct http_context *context,
                                const struct process_report *report)
{
    const char *status = process_status_name(report->status);
    json_t *process = json_object();
    json_t *types = json_array();
    json_t *sources = json_object();
    json_t *unavailable = json_object();

    json_object_set_new(process, "pid", json_integer(report->pid));
    for (size_t i = 0; i < report->labels->count; i++) {
        const struct label *label = &report->labels->items[i];
        if (!g_str_equal(label->key, "pid"))
            json_object_set_new(process, label->key, json_string(label->value));
    }
    json_object_set_new(process, "status", json_string(status));
    if (report->reason)
        json_object_set_new(process, "reason", json_text(report->reason));

    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        const char *name = profile_types[kind].name;
        const char *obstacle = availability_obstacle(context, report, kind);
        if (obstacle) {
            json_object_set_new(unavailable, name, json_text(obstacle));
        } else {
            json_array_append_new(types, json_string(name));
            json_object_set_new(sources, name, json_string(report->offers[kind].source));
        }
    }
    json_object_set_new(process, "types", types);
    json_object_set_new(process, "sources", sources);
    json_object_set_new(process, "unavailable", unavailable);
    return process;
}

struct reply processes_route(const struct request *request)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(request->context->sampler);
    json_t *processes = json_array();

    for (guint i = 0; i < reports->len; i++)
        json_array_append_new(processes, describe_process(request->context, reports->pdata[i]));
    return (struct reply){
        .status = HTTP_OK,
        .content_type = "application/json",
        .body = json_finish(processes, JSON_INDENT(2)),
    };
}
