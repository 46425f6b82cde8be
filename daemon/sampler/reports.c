#include "sampler/reports.h"

#include "ruby/heap/reader.h"
#include "sampler/source.h"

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

static struct process_report *append(GPtrArray *reports, const struct target *target,
                                     const struct labels *labels, struct ruby_vitals vitals)
{
    struct process_report *report = g_new(struct process_report, 1);

    *report = (struct process_report){
        .pid = target->ruby.memory.pid,
        .instance = target->instance,
        .status = target->status,
        .labels = labels_ref(labels),
        .vitals = vitals,
    };
    g_ptr_array_add(reports, report);
    return report;
}

static struct type_support support_of(const struct target *target, const struct profile_type *type)
{
    if (!type->is_reading)
        return sources[source_index_of(type)]->support(target, type);

    const char *obstacle = heap_reader_obstacle(target->ruby.vm);
    return (struct type_support){.source = obstacle ? NULL : "memory", .obstacle = obstacle};
}

static void add_report(struct target *target, void *reports)
{
    const struct ruby_vitals vitals = ruby_vitals_read(&target->ruby);
    const struct labels *labels = labeller_of_process(target->labeller, &target->ruby);
    struct process_report *report = append(reports, target, labels, vitals);

    report->reason = g_strdup(target->reason);
    for (size_t i = 0; i < PROFILE_TYPE_COUNT && target->status == PROCESS_PROFILING; i++)
        report->support[i] = support_of(target, &profile_types[i]);
    if (target->status == PROCESS_PROFILING)
        report->requests = support_of(target, &requests_type);
}

static void add_brief_report(struct target *target, void *reports)
{
    if (target->status != PROCESS_PROFILING)
        return;

    const struct ruby_vitals vitals = ruby_vitals_read_heap(&target->ruby);
    append(reports, target, labeller_of_idle(target->labeller, &target->ruby), vitals);
}

static GPtrArray *make(const struct targets *targets, void (*add)(struct target *, void *))
{
    g_autoptr(GPtrArray) reports = g_ptr_array_new_with_free_func(report_free);

    targets_each(targets, add, reports);
    g_ptr_array_sort(reports, compare_reports);
    return g_steal_pointer(&reports);
}

GPtrArray *reports_make(const struct targets *targets)
{
    return make(targets, add_report);
}

GPtrArray *reports_make_brief(const struct targets *targets)
{
    return make(targets, add_brief_report);
}

const char *process_status_name(enum process_status status)
{
    static const char *const names[] = {
        [PROCESS_PROFILING] = "profiling",
        [PROCESS_STARTING] = "starting",
        [PROCESS_UNSUPPORTED] = "unsupported",
        [PROCESS_UNREADABLE] = "unreadable",
    };

    return names[status];
}
