#include "cli/session/rubies.h"

#include "base/error.h"

struct rubies rubies_survey(struct sampler *sampler)
{
    g_autoptr(GPtrArray) reports = sampler_list_processes(sampler);
    struct rubies rubies = {0};

    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        if (report->status == PROCESS_PROFILING)
            rubies.profiling++;
        else if (report->status == PROCESS_STARTING)
            rubies.starting++;
        else if (!rubies.refusal)
            rubies.refusal = g_strdup_printf("cannot profile pid %d: %s", report->pid,
                                             report->reason ? report->reason
                                                            : process_status_name(report->status));
    }
    return rubies;
}

void rubies_clear(struct rubies *rubies)
{
    g_clear_pointer(&rubies->refusal, g_free);
}

bool rubies_check(struct sampler *sampler, const GArray *pids, GError **error)
{
    g_auto(rubies_t) rubies = rubies_survey(sampler);

    if (rubies.profiling + rubies.starting > 0)
        return true;
    if (rubies.refusal)
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_FAILED, rubies.refusal);
    else if (pids->len == 1)
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_RUBY,
                    "pid %d is not Ruby, nor is any of its descendants; give the pid of a CRuby "
                    "process (`pgrep -a ruby` may find it)",
                    g_array_index(pids, pid_t, 0));
    else
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_RUBY,
                    "these pids are not Ruby, nor is any of their descendants; give the pid of a "
                    "CRuby process (`pgrep -a ruby` may find it)");
    return false;
}
