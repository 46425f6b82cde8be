#include "http/processes_route.h"

#include "base/clock.h"
#include "base/json.h"
#include "collect/memory_meter.h"
#include "http/availability.h"
#include "http/requests_route.h"
#include "profile/profile_type.h"

// A reason may quote a target's paths, and jansson refuses what is not UTF-8.
static json_t *json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    return json_string(valid);
}

// A negative figure is unknown, and left out.
static void set_count(json_t *figures, const char *key, int64_t count)
{
    if (count >= 0)
        json_object_set_new(figures, key, json_integer(count));
}

static void set_seconds(json_t *figures, const char *key, int64_t time_ns)
{
    if (time_ns >= 0)
        json_object_set_new(figures, key, json_real((double)time_ns / NS_PER_SECOND));
}

static json_t *describe_figures(const struct process_report *report, struct process_memory memory)
{
    json_t *figures = json_object();
    clockid_t clock;

    if (clock_getcpuclockid(report->pid, &clock) == 0)
        set_seconds(figures, "cpu_seconds", clock_read_ns(clock));
    set_count(figures, "resident_bytes", memory.resident_bytes);
    set_count(figures, "private_bytes", memory.private_bytes);
    set_count(figures, "threads", report->vitals.threads);
    set_count(figures, "heap_slots", report->vitals.heap_slots);
    set_count(figures, "live_slots", report->vitals.live_slots);
    set_count(figures, "allocations", report->vitals.allocations);
    set_count(figures, "minor_gc_runs", report->vitals.minor_collections);
    set_count(figures, "major_gc_runs", report->vitals.major_collections);
    set_seconds(figures, "gc_seconds", report->vitals.gc_time_ns);
    return figures;
}

static json_t *describe_process(const struct http_context *context,
                                const struct process_report *report, struct process_memory memory)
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
            json_object_set_new(sources, name, json_string(report->support[kind].source));
        }
    }
    json_object_set_new(process, "types", types);
    json_object_set_new(process, "sources", sources);
    json_object_set_new(process, "unavailable", unavailable);
    if (report->status == PROCESS_PROFILING && requests_are_followed(context))
        json_object_set_new(
            process, "requests",
            json_text(report->requests.obstacle ? report->requests.obstacle : "counted"));
    json_object_set_new(process, "figures", describe_figures(report, memory));
    return process;
}

struct reply processes_route(const struct request *request)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(request->context->sampler);
    g_autofree struct process_memory *memory = memory_meter_read(request->context->meter, reports);
    json_t *processes = json_array();

    for (guint i = 0; i < reports->len; i++)
        json_array_append_new(processes,
                              describe_process(request->context, reports->pdata[i], memory[i]));
    return (struct reply){
        .status = HTTP_OK,
        .content_type = "application/json",
        .body = json_finish(processes, JSON_INDENT(2)),
    };
}
