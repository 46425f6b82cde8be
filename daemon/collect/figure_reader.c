#include "collect/figure_reader.h"

#include <stdlib.h>

struct figure_reader {
    struct sampler *sampler;
    struct memory_meter *meter;
    GPtrArray *at_start; // of the window: its processes' reports, by pid
};

struct figure_reader *figure_reader_new(struct sampler *sampler, struct memory_meter *meter)
{
    struct figure_reader *reader = g_new(struct figure_reader, 1);

    *reader = (struct figure_reader){sampler, meter, sampler_list_heaps(sampler)};
    return reader;
}

void figure_reader_free(struct figure_reader *reader)
{
    g_ptr_array_unref(reader->at_start);
    g_free(reader);
}

static int compare_to_report(const void *pid, const void *report)
{
    return *(const pid_t *)pid - (*(const struct process_report *const *)report)->pid;
}

// It is not known of a process that is new, since a fork's clock starts from its parent's.
static int64_t gc_time_since(const GPtrArray *before, const struct process_report *now)
{
    const struct process_report *const *then =
        before->len
            ? bsearch(&now->pid, before->pdata, before->len, sizeof(void *), compare_to_report)
            : NULL;

    if (!then || (*then)->instance != now->instance || (*then)->vitals.gc_time_ns < 0 ||
        now->vitals.gc_time_ns < 0)
        return -1;
    return now->vitals.gc_time_ns - (*then)->vitals.gc_time_ns;
}

// A target can put any number in its counters.
static struct figure_value value_of(int64_t amount, int64_t length_ms)
{
    return amount >= 0 && amount <= FIGURE_MAX_AMOUNT ? (struct figure_value){amount, length_ms}
                                                      : (struct figure_value){0};
}

struct figures *figure_reader_read(struct figure_reader *reader, int64_t length_ms, bool is_closed)
{
    g_autoptr(GPtrArray) reports = sampler_list_heaps(reader->sampler);
    g_autofree struct process_memory *memory = memory_meter_read(reader->meter, reports);
    struct figures *figures = figures_new();

    figures->duration_ms = length_ms;
    for (guint i = 0; i < reports->len; i++) {
        const struct process_report *report = reports->pdata[i];
        const struct figure_row row = {
            .labels = report->labels,
            .seen_ms = length_ms,
            .values = {
                [FIGURE_RESIDENT] = value_of(memory[i].resident_bytes, length_ms),
                [FIGURE_PRIVATE] = value_of(memory[i].private_bytes, length_ms),
                [FIGURE_LIVE_SLOTS] = value_of(report->vitals.live_slots, length_ms),
                [FIGURE_GC_TIME] = value_of(gc_time_since(reader->at_start, report), length_ms),
            }};

        if (memory[i].resident_bytes >= 0)
            figures_add(figures, &row);
    }
    if (is_closed) {
        g_ptr_array_unref(reader->at_start);
        reader->at_start = g_steal_pointer(&reports);
    }
    return figures;
}
