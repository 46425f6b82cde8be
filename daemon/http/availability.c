#include "http/availability.h"

#include "base/error.h"

#define CALLS_NOT_ALLOWED                                                                          \
    "call probes cost a program some 10 microseconds a call, so serve uses them only with "        \
    "--allow-call-probes"

static bool is_forbidden(const struct http_context *context, enum profile_kind kind)
{
    return profile_types[kind].slows_target && !context->allows_call_probes;
}

const char *availability_obstacle(const struct http_context *context,
                                  const struct process_report *report, enum profile_kind kind)
{
    if (report->status != PROCESS_PROFILING)
        return report->reason ? report->reason : process_status_name(report->status);
    return is_forbidden(context, kind) ? CALLS_NOT_ALLOWED : report->support[kind].obstacle;
}

bool availability_check(const struct http_context *context, const struct profile_type *type,
                        const struct label_filter *filter, GError **error)
{
    // Every Ruby that can be sampled gives it, and with none the profile is empty.
    if (type->is_cpu_time)
        return true;
    if (is_forbidden(context, type->kind)) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_DENIED, "type %s is not available: %s", type->name,
                    CALLS_NOT_ALLOWED);
        return false;
    }

    g_autoptr(GPtrArray) reports = sampler_list_processes(context->sampler);
    const struct process_report *refuser = NULL;
    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        if (!label_filter_admits(filter, report->labels))
            continue;
        if (report->status == PROCESS_STARTING ||
            !availability_obstacle(context, report, type->kind))
            return true;
        if (!refuser)
            refuser = report;
    }
    if (refuser)
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "type %s is not available: pid %d: %s",
                    type->name, refuser->pid, availability_obstacle(context, refuser, type->kind));
    return refuser == NULL;
}

static bool check_pid(const GPtrArray *reports, pid_t pid, GError **error)
{
    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        if (report->pid != pid)
            continue;
        if (report->status == PROCESS_PROFILING || report->status == PROCESS_STARTING)
            return true;
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "pid %d is not profiled: %s", pid,
                    report->reason ? report->reason : process_status_name(report->status));
        return false;
    }
    g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_RUBY,
                "pid %d is not a profiled Ruby process; /processes lists those that are", pid);
    return false;
}

bool availability_check_pids(const struct http_context *context, const pid_t *pids, size_t count,
                             GError **error)
{
    if (count == 0)
        return true;

    g_autoptr(GPtrArray) reports = sampler_list_processes(context->sampler);
    for (size_t i = 0; i < count; i++) {
        if (!check_pid(reports, pids[i], error))
            return false;
    }
    return true;
}
