#include "sampler/reports.h"

#include "sampler/probes/support.h"

static void report_free(void *item)
{
    struct process_report *report = item;

    labels_unref(report->labels);
    g_free(report->reason);
    g_free(report);
}

static int compare_reports(const void *left, const void *right)
{
    return (*(struct process_report *const *)left)->pid -
           (*(struct process_report *const *)right)->pid;
}

static void add_report(struct target *target, void *reports)
{
    struct process_report *report = g_new(struct process_report, 1);

    *report = (struct process_report){
        .pid = target->ruby.memory.pid,
        .status = target->status,
        .reason = g_strdup(target->reason),
        .labels = labels_ref(labeller_of_process(target->labeller, &target->ruby)),
        .vitals = ruby_vitals_read(&target->ruby),
    };
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++)
        report->support[kind] = support_of(target, &profile_types[kind]);
    g_ptr_array_add(reports, report);
}

GPtrArray *reports_make(const struct targets *targets)
{
    GPtrArray *reports = g_ptr_array_new_with_free_func(report_free);

    targets_each(targets, add_report, reports);
    g_ptr_array_sort(reports, compare_reports);
    return reports;
}
