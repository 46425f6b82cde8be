// `trace gc`: each pause of the collector, then their statistics.
#include <inttypes.h>

#include "base/clock.h"
#include "cli/trace/distribution.h"
#include "cli/trace/view.h"

#define OCTAVES   64
#define BAR_WIDTH 40

struct pauses {
    struct distribution durations;
    uint64_t octaves[OCTAVES]; // by the number of bits in their microseconds
    int64_t uncounted_ns;      // of steps that came only as a sum
};

static void *pauses_new(void)
{
    return g_new0(struct pauses, 1);
}

static bool is_shown(struct trace_text *text, const struct trace_event *event)
{
    return !trace_text_is_filtered(text) ||
           (event->method && trace_text_of_frame(text, event->method)->matches) ||
           (event->place && trace_text_of_frame(text, event->place)->matches);
}

static void append_cause(struct trace_text *text, const struct trace_event *event, GString *lines)
{
    if (!event->method) {
        g_string_append(lines, "(no Ruby frame)");
        return;
    }

    const struct frame_text *frame = trace_text_of_frame(text, event->method);
    g_string_append(lines, frame->name);
    if (event->place) {
        frame = trace_text_of_frame(text, event->place);
        g_string_append_printf(lines, " from %s", frame->name);
    }
    if (*frame->place)
        g_string_append_printf(lines, "  %s", frame->place);
}

static const char *label_of(const struct trace_event *event, const char *key)
{
    const char *value = labels_find(event->labels, key);

    return value ? value : "-";
}

static void print_pause(void *state, struct trace_text *text, const struct trace_event *event,
                        GString *lines)
{
    struct pauses *pauses = state;
    const int64_t duration_ns = MAX(event->weight, 0);
    const gulong duration_us = duration_ns / 1000;

    if (!is_shown(text, event))
        return;
    if (event->count > 0) {
        distribution_add(&pauses->durations, duration_ns);
        pauses->octaves[duration_us > 0 ? g_bit_storage(duration_us) : 0]++;
    } else {
        pauses->uncounted_ns += duration_ns;
    }
    trace_text_append_origin(text, event, lines);
    g_string_append_printf(lines, "%-5s %-9s %-5s %9.3f ms  ", label_of(event, "kind"),
                           label_of(event, "reason"), label_of(event, "phase"),
                           (double)duration_ns / NS_PER_MS);
    append_cause(text, event, lines);
    g_string_append(lines, event->count > 0 ? "\n" : "  (sum of steps)\n");
}

static void append_figure(const char *name, int64_t duration_ns, GString *lines)
{
    g_string_append_printf(lines, "%-10s %11.3f ms\n", name, (double)duration_ns / NS_PER_MS);
}

static void append_histogram(const uint64_t *octaves, GString *lines)
{
    size_t first = OCTAVES;
    size_t last = 0;
    uint64_t most = 1;

    for (size_t i = 0; i < OCTAVES; i++) {
        if (octaves[i] == 0)
            continue;
        first = MIN(first, i);
        last = i;
        most = MAX(most, octaves[i]);
    }
    g_string_append_printf(lines, "\n%22s %9s\n", "microseconds", "pauses");
    for (size_t i = first; i <= last; i++) {
        const uint64_t end = UINT64_C(1) << i;
        g_autofree char *bar = g_strnfill((octaves[i] * BAR_WIDTH + most - 1) / most, '*');
        g_string_append_printf(lines, "%9" PRIu64 " -> %-9" PRIu64 " %9" PRIu64 " |%-*s|\n",
                               end / 2, end - 1, octaves[i], BAR_WIDTH, bar);
    }
}

static void conclude(const void *state, GString *lines)
{
    const struct pauses *pauses = state;
    const struct distribution *durations = &pauses->durations;

    g_string_append_printf(lines, "\n%-10s %11" PRIu64 "\n", "count", durations->count);
    append_figure("sum", durations->sum + pauses->uncounted_ns, lines);
    if (durations->count > 0) {
        append_figure("mean", durations->sum / (int64_t)durations->count, lines);
        append_figure("min", durations->min, lines);
        append_figure("max", durations->max, lines);
        append_figure("deviation", distribution_deviation(durations), lines);
        append_figure("p50", distribution_percentile(durations, 50), lines);
        append_figure("p90", distribution_percentile(durations, 90), lines);
        append_figure("p99", distribution_percentile(durations, 99), lines);
        append_histogram(pauses->octaves, lines);
    }
    if (pauses->uncounted_ns > 0)
        g_string_append_printf(
            lines,
            "\n%.3f ms of the sum were steps that the probes do not show singly; "
            "no other figure has them.\n",
            (double)pauses->uncounted_ns / NS_PER_MS);
}

const struct trace_view trace_gc_view = {
    .events = &profile_types[PROFILE_GC],
    .type = &profile_types[PROFILE_GC],
    .heading = TRACE_ORIGIN_HEADING "KIND  REASON    PHASE     DURATION  SET OFF BY\n",
    .new_state = pauses_new,
    .print = print_pause,
    .conclude = conclude,
    .free_state = g_free,
};
