// The format is by column, and a thread can have a million events. So its rows are not kept, but
// worked out anew for each column.
#include "format/firefox_events.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "profile/origin.h"
#include "profile/thread_state.h"

#define PHASE_INTERVAL 1
#define GC_PAUSE       "GC pause"

enum sample_column {
    SAMPLE_STACK,
    SAMPLE_TIME,
    SAMPLE_WEIGHT,
    SAMPLE_CPU,
};

enum marker_column {
    MARKER_NAME,
    MARKER_START,
    MARKER_END,
    MARKER_PHASE,
    MARKER_CATEGORY,
    MARKER_DATA,
};

struct sample_row {
    uint32_t stack;
    int64_t time_ns;
    int64_t weight;
    int64_t busy_ns; // since the last sample
};

// A run of events that makes one marker.
struct interval {
    bool is_pause;
    const char *name; // NULL between runs
    const char *detail;
    int64_t from_ns;
    int64_t to_ns;
};

// One pass through the track, for one column.
struct pass {
    const struct track *track;
    struct firefox_tables *tables;
    struct sink *sink;
    size_t next;    // event
    int64_t end_ns; // of the one before it
    size_t length;  // of the column so far
};

static const struct profile_header *header_of(const struct pass *pass)
{
    return profile_header(pass->track->profile);
}

// False at the end. Rows are laid end to end. So are CPU samples that overlap: they come at uneven
// intervals, which the viewer would draw as an uneven use of the CPU.
static bool next_event(struct pass *pass, struct profile_event *event)
{
    const struct track *track = pass->track;

    if (pass->next == track_event_count(track) || pass->sink->error)
        return false;
    *event = track_event(track, pass->next);
    if (!track->timeline || (pass->next > 0 && header_of(pass)->type->is_cpu_time))
        event->time_ns = MAX(event->time_ns, pass->end_ns);
    pass->end_ns = event->time_ns + llabs(event->weight);
    pass->next++;
    return true;
}

// Exactly, and several times faster than as a double.
static void write_ms(struct sink *sink, int64_t ns)
{
    int64_t fraction = llabs(ns % NS_PER_MS);
    int64_t place = NS_PER_MS;

    if (ns < 0)
        g_string_append_c(sink->text, '-');
    sink_append_integer(sink, llabs(ns / NS_PER_MS));
    g_string_append_c(sink->text, '.');
    do {
        place /= 10;
        g_string_append_c(sink->text, (char)('0' + fraction / place));
        fraction %= place;
    } while (fraction > 0);
}

static void write_sample(struct pass *pass, enum sample_column column, struct sample_row sample)
{
    json_start_item(pass->sink, pass->length++);
    if (column == SAMPLE_STACK)
        sink_append_integer(pass->sink, firefox_stack(pass->tables, sample.stack));
    else if (column == SAMPLE_TIME)
        write_ms(pass->sink, sample.time_ns);
    else if (column == SAMPLE_CPU)
        sink_append_integer(pass->sink, sample.busy_ns);
    else if (profile_type_is_time(header_of(pass)->type))
        write_ms(pass->sink, sample.weight);
    else
        sink_append_integer(pass->sink, sample.weight);
}

static bool is_busy(const struct profile *profile, const struct profile_row *row)
{
    const struct frame *leaf = stack_tree_nodes(profile_stacks(profile))[row->stack].frame;
    const char *state = labels_find(row->labels, "state");

    if (g_str_equal(leaf->function->name, FRAME_NOT_OBSERVED))
        return false;
    return !state || g_str_equal(state, thread_state_name(THREAD_RUNNING));
}

// The viewer spreads a sample's CPU time over all the time since the sample before it. So one of no
// weight ends an event that nothing follows, or that time would be drawn across the gap.
static void write_timed_samples(struct pass *pass, enum sample_column column)
{
    const struct profile *profile = pass->track->profile;
    struct sample_row end = {0}; // of the last event

    for (struct profile_event event; next_event(pass, &event);) {
        const struct profile_row *row = profile_row(profile, event.row);
        const bool follows_gap =
            pass->length > 0 && event.time_ns - end.time_ns > header_of(pass)->period;

        if (follows_gap)
            write_sample(pass, column, end);
        write_sample(pass, column,
                     (struct sample_row){row->stack, event.time_ns, event.weight,
                                         follows_gap ? 0 : end.busy_ns});
        end = (struct sample_row){.stack = row->stack, .time_ns = pass->end_ns};
        if (column == SAMPLE_CPU && is_busy(profile, row))
            end.busy_ns = MAX(event.weight, 0);
    }
    if (pass->length > 0)
        write_sample(pass, column, end);
}

// With no timeline, they are a millisecond apart.
static void write_counted_samples(struct pass *pass, enum sample_column column)
{
    const struct track *track = pass->track;

    for (struct profile_event event; next_event(pass, &event);) {
        const struct sample_row sample = {
            .stack = profile_row(track->profile, event.row)->stack,
            .time_ns = track->timeline ? event.time_ns : (int64_t)pass->length * NS_PER_MS,
            .weight = event.weight,
        };

        write_sample(pass, column, sample);
    }
}

static void close_interval(struct pass *pass, enum marker_column column,
                           const struct interval *interval)
{
    struct sink *sink = pass->sink;

    if (!interval->name)
        return;
    json_start_item(sink, pass->length++);
    if (column == MARKER_NAME)
        sink_append_integer(sink, firefox_string(pass->tables, interval->name));
    else if (column == MARKER_START || column == MARKER_END)
        write_ms(sink, column == MARKER_START ? interval->from_ns : interval->to_ns);
    else if (column == MARKER_PHASE)
        sink_append_integer(sink, PHASE_INTERVAL);
    else if (column == MARKER_CATEGORY)
        sink_append_integer(sink, interval->is_pause ? ORIGIN_GC : ORIGIN_NONE);
    else
        json_write(sink,
                   json_pack("{ss,ss*}", "type", interval->is_pause ? "RubyGC" : "RubyState",
                             "holder", interval->detail),
                   JSON_COMPACT);
}

static void extend_interval(struct pass *pass, enum marker_column column, struct interval *interval,
                            const struct interval *next)
{
    const struct profile_header *header = header_of(pass);
    // A busy thread's CPU samples are up to two periods apart.
    const int64_t slack_ns = header->type->is_cpu_time ? header->period : header->period / 2;

    if (g_strcmp0(interval->name, next->name) == 0 &&
        g_strcmp0(interval->detail, next->detail) == 0 &&
        next->from_ns <= interval->to_ns + slack_ns) {
        interval->to_ns = next->to_ns;
        return;
    }
    close_interval(pass, column, interval);
    *interval = *next;
}

static bool is_collecting(const struct profile *profile, uint32_t stack)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));

    for (; stack != STACK_EMPTY && origin_is_callers(nodes[stack].frame->function);
         stack = nodes[stack].parent) {
        if (origin_of(nodes[stack].frame->function) == ORIGIN_GC)
            return true;
    }
    return false;
}

static void write_markers(struct pass *pass, enum marker_column column)
{
    const struct profile *profile = pass->track->profile;
    const bool is_cpu = header_of(pass)->type->is_cpu_time;
    struct interval pause = {0};
    struct interval state = {0};

    for (struct profile_event event; next_event(pass, &event);) {
        const struct profile_row *row = profile_row(profile, event.row);
        struct interval next = {
            .is_pause = true,
            .name = is_collecting(profile, row->stack) ? GC_PAUSE : NULL,
            .from_ns = event.time_ns,
            .to_ns = event.time_ns + event.weight,
        };

        extend_interval(pass, column, &pause, &next);
        next.is_pause = false;
        next.name = is_cpu ? "running" : labels_find(row->labels, "state");
        next.detail = labels_find(row->labels, "gvl_holder");
        extend_interval(pass, column, &state, &next);
    }
    close_interval(pass, column, &pause);
    close_interval(pass, column, &state);
}

static const char *weight_type(const struct profile_type *type)
{
    if (profile_type_is_time(type))
        return "tracing-ms";
    return g_str_equal(profile_type_measure(type)->unit, "bytes") ? "bytes" : "samples";
}

static void write_sample_table(const struct pass *start)
{
    static const char *const names[] = {
        [SAMPLE_STACK] = "stack",
        [SAMPLE_TIME] = "time",
        [SAMPLE_WEIGHT] = "weight",
        [SAMPLE_CPU] = "threadCPUDelta",
    };
    const struct profile_type *type = header_of(start)->type;
    const bool is_time = profile_type_is_time(type);
    struct pass pass = *start;

    firefox_table_start(pass.sink, "samples");
    g_string_append_printf(pass.sink->text, "\"weightType\":\"%s\",", weight_type(type));
    for (size_t column = 0; column < G_N_ELEMENTS(names); column++) {
        if (column == SAMPLE_CPU && !is_time)
            continue;
        pass = *start;
        firefox_column_start(pass.sink, names[column]);
        (is_time ? write_timed_samples : write_counted_samples)(&pass, column);
        firefox_column_end(pass.sink);
    }
    firefox_table_end(pass.sink, pass.length);
}

static void write_marker_table(const struct pass *start)
{
    static const char *const names[] = {
        [MARKER_NAME] = "name",   [MARKER_START] = "startTime",   [MARKER_END] = "endTime",
        [MARKER_PHASE] = "phase", [MARKER_CATEGORY] = "category", [MARKER_DATA] = "data",
    };
    struct pass pass = *start;

    firefox_table_start(pass.sink, "markers");
    for (size_t column = 0; column < G_N_ELEMENTS(names); column++) {
        pass = *start;
        firefox_column_start(pass.sink, names[column]);
        if (pass.track->timeline && profile_type_is_time(header_of(&pass)->type))
            write_markers(&pass, column);
        firefox_column_end(pass.sink);
    }
    firefox_table_end(pass.sink, pass.length);
}

void firefox_events_write(const struct track *track, struct firefox_tables *tables,
                          struct sink *sink)
{
    const struct pass start = {.track = track, .tables = tables, .sink = sink};

    write_sample_table(&start);
    write_marker_table(&start);
}
