// For the Firefox Profiler: a timeline for each thread, in version 48 of its processed format.
#include <stdlib.h>

#include "base/clock.h"
#include "format/encoders.h"
#include "format/firefox_tables.h"
#include "profile/method_tree.h"
#include "profile/origin.h"
#include "profile/thread_state.h"
#include "profile/tracks.h"

#define GECKO_VERSION     28
#define PROCESSED_VERSION 48
#define PHASE_INTERVAL    1
#define GC_PAUSE          "GC pause"

// A run of events that makes one marker.
struct interval {
    const char *name; // NULL between runs
    const char *detail;
    int64_t from_ns;
    int64_t to_ns;
};

struct thread_writer {
    const struct profile *profile;
    struct firefox_tables *tables;
    json_t *samples;
    json_t *markers;
    struct interval pause;
    struct interval state;
    int64_t busy_ns; // since the last sample
};

static double in_ms(int64_t ns)
{
    return (double)ns / NS_PER_MS;
}

static void close_interval(const struct thread_writer *writer, struct interval *interval)
{
    if (!interval->name)
        return;
    const bool is_pause = interval == &writer->pause;
    json_t *data = json_pack("{ss,ss*}", "type", is_pause ? "RubyGC" : "RubyState", "holder",
                             interval->detail);

    firefox_table_append(writer->markers,
                         json_pack("[Iffiio]", firefox_string(writer->tables, interval->name),
                                   in_ms(interval->from_ns), in_ms(interval->to_ns), PHASE_INTERVAL,
                                   is_pause ? ORIGIN_GC : ORIGIN_NONE, data));
    interval->name = NULL;
}

static void extend_interval(const struct thread_writer *writer, struct interval *interval,
                            const struct interval *next)
{
    const struct profile_header *header = profile_header(writer->profile);
    // A busy thread's CPU samples are up to two periods apart.
    const int64_t slack_ns = header->type->is_cpu_time ? header->period : header->period / 2;

    if (g_strcmp0(interval->name, next->name) == 0 &&
        g_strcmp0(interval->detail, next->detail) == 0 &&
        next->from_ns <= interval->to_ns + slack_ns) {
        interval->to_ns = next->to_ns;
        return;
    }
    close_interval(writer, interval);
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

static void mark(struct thread_writer *writer, const struct profile_event *event)
{
    const struct profile_row *row = profile_row(writer->profile, event->row);
    const bool is_cpu = profile_header(writer->profile)->type->is_cpu_time;
    struct interval next = {.from_ns = event->time_ns, .to_ns = event->time_ns + event->weight};

    next.name = is_collecting(writer->profile, row->stack) ? GC_PAUSE : NULL;
    extend_interval(writer, &writer->pause, &next);
    next.name = is_cpu ? "running" : labels_find(row->labels, "state");
    next.detail = labels_find(row->labels, "gvl_holder");
    extend_interval(writer, &writer->state, &next);
}

static bool is_busy(const struct profile *profile, const struct profile_row *row)
{
    const struct frame *leaf = stack_tree_nodes(profile_stacks(profile))[row->stack].frame;
    const char *state = labels_find(row->labels, "state");

    if (g_str_equal(leaf->function->name, FRAME_NOT_OBSERVED))
        return false;
    return !state || g_str_equal(state, thread_state_name(THREAD_RUNNING));
}

static void add_timed_sample(struct thread_writer *writer, json_int_t stack, int64_t time_ns,
                             int64_t weight)
{
    firefox_table_append(writer->samples, json_pack("[IffI]", stack, in_ms(time_ns), in_ms(weight),
                                                    (json_int_t)writer->busy_ns));
    writer->busy_ns = 0;
}

// The viewer spreads a sample's CPU time over all the time since the sample before it. So one of no
// weight ends an event that nothing follows, or that time would be drawn across the gap.
static void add_timed_event(struct thread_writer *writer, const struct profile_event *event,
                            const struct profile_event *next)
{
    const struct profile_row *row = profile_row(writer->profile, event->row);
    const json_int_t stack = firefox_stack(writer->tables, row->stack);
    const int64_t end_ns = event->time_ns + llabs(event->weight);

    add_timed_sample(writer, stack, event->time_ns, event->weight);
    if (is_busy(writer->profile, row))
        writer->busy_ns = MAX(event->weight, 0);
    if (!next || next->time_ns - end_ns > profile_header(writer->profile)->period)
        add_timed_sample(writer, stack, end_ns, 0);
}

// CPU samples come at uneven intervals, which the viewer would draw as an uneven use of the CPU.
static void remove_overlaps(GArray *events)
{
    for (guint i = 1; i < events->len; i++) {
        struct profile_event *event = &g_array_index(events, struct profile_event, i);

        event->time_ns = MAX(event->time_ns, event[-1].time_ns + event[-1].weight);
    }
}

static void add_events(struct thread_writer *writer, const struct track *track)
{
    const bool is_time = profile_type_is_time(profile_header(writer->profile)->type);
    const bool is_live = profile_timeline(writer->profile) != NULL;

    if (is_live && profile_header(writer->profile)->type->is_cpu_time)
        remove_overlaps(track->events);
    for (guint i = 0; i < track->events->len; i++) {
        const struct profile_event *event = &g_array_index(track->events, struct profile_event, i);
        const uint32_t stack = profile_row(writer->profile, event->row)->stack;

        if (is_time)
            add_timed_event(writer, event, i + 1 < track->events->len ? event + 1 : NULL);
        else
            firefox_table_append(writer->samples,
                                 json_pack("[Iff]", firefox_stack(writer->tables, stack),
                                           is_live ? in_ms(event->time_ns) : i,
                                           (double)event->weight));
        if (is_time && is_live)
            mark(writer, event);
    }
    close_interval(writer, &writer->pause);
    close_interval(writer, &writer->state);
}

static const char *weight_type(const struct profile_type *type)
{
    if (profile_type_is_time(type))
        return "tracing-ms";
    return g_str_equal(profile_type_measure(type)->unit, "bytes") ? "bytes" : "samples";
}

static json_t *describe_thread(const struct profile *profile, const struct function *const *methods,
                               const struct track *track, json_t *tid)
{
    g_autofree char *name = g_strconcat(track->is_base ? "base: " : "",
                                        track->thread ? track->thread : "(unnamed)", NULL);
    json_t *thread = json_pack(
        "{ss,sb,ss,ss,ss,so,si,sn,si,sn,s[],sb}", "name", name, "isMainThread",
        !track->is_base && g_strcmp0(track->thread, "main") == 0, "processType", "default",
        "processName", track->process ? track->process : "ruby", "pid",
        track->pid ? track->pid : "0", "tid", tid, "processStartupTime", 0, "processShutdownTime",
        "registerTime", 0, "unregisterTime", "pausedRanges", "showMarkersInTimeline", true);
    const bool is_time = profile_type_is_time(profile_header(profile)->type);
    struct thread_writer writer = {
        .profile = profile,
        .tables = firefox_tables_new(thread, profile, methods),
        .samples = firefox_table_add(
            thread, "samples",
            FIREFOX_COLUMNS("stack", "time", "weight", is_time ? "threadCPUDelta" : NULL)),
        .markers = firefox_table_add(
            thread, "markers",
            FIREFOX_COLUMNS("name", "startTime", "endTime", "phase", "category", "data")),
    };

    json_object_set_new(writer.samples, "weightType",
                        json_string(weight_type(profile_header(profile)->type)));
    add_events(&writer, track);
    firefox_tables_free(writer.tables);
    return thread;
}

static json_t *describe_categories(void)
{
    static const char *const looks[][2] = {
        [ORIGIN_APP] = {"App", "blue"},         [ORIGIN_GEM] = {"Gem", "green"},
        [ORIGIN_RUBY] = {"Ruby", "yellow"},     [ORIGIN_GC] = {"GC", "red"},
        [ORIGIN_NATIVE] = {"Native", "purple"}, [ORIGIN_KERNEL] = {"Kernel", "orange"},
        [ORIGIN_NONE] = {"Other", "grey"},
    };
    json_t *categories = json_array();

    for (size_t i = 0; i < G_N_ELEMENTS(looks); i++)
        json_array_append_new(categories, json_pack("{ss,ss,s[s]}", "name", looks[i][0], "color",
                                                    looks[i][1], "subcategories", "Other"));
    return categories;
}

static json_t *describe_marker(const char *name, bool is_in_overview)
{
    return json_pack("{ss,s[sss*],s[{ss,ss,ss}]}", "name", name, "display", "marker-chart",
                     "marker-table", is_in_overview ? "timeline-overview" : NULL, "data", "key",
                     "holder", "label", "GVL holder", "format", "string");
}

static json_t *describe_meta(const struct profile *profile)
{
    const struct profile_header *header = profile_header(profile);
    g_autofree char *title = profile_describe(profile);
    const double interval = header->type->is_periodic ? in_ms(header->period) : 1;
    json_t *units =
        profile_type_is_time(header->type)
            ? json_pack("{ss,ss,ss}", "time", "ms", "eventDelay", "ms", "threadCPUDelta", "ns")
            : NULL;

    return json_pack("{si,si,ss,sf,sf,si,si,sb,sb,so*,so,s[oo]}", "version", GECKO_VERSION,
                     "preprocessedProfileVersion", PROCESSED_VERSION, "product", title, "interval",
                     MAX(interval, 0.001), "startTime", in_ms(header->time_ns), "processType", 0,
                     "stackwalk", 0, "symbolicated", true, "sourceCodeIsNotOnSearchfox", true,
                     "sampleUnits", units, "categories", describe_categories(), "markerSchema",
                     describe_marker("RubyGC", true), describe_marker("RubyState", false));
}

// A thread's id must be unique, and one native thread has a track for each of its names.
GBytes *firefox_encode(const struct profile *profile,
                       G_GNUC_UNUSED const struct format_options *options)
{
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autoptr(GPtrArray) tracks = tracks_by_time(profile);
    g_autoptr(GArray) no_events = g_array_new(FALSE, FALSE, sizeof(struct profile_event));
    g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);
    json_t *threads = json_array();

    for (guint i = 0; i < tracks->len; i++) {
        const struct track *track = tracks->pdata[i];
        json_t *tid = !track_has_real_tid(track) ? json_sprintf("none (%u)", i)
                      : g_hash_table_add(tids, GUINT_TO_POINTER(track->tid))
                          ? json_integer(track->tid)
                          : json_sprintf("%u (%u)", track->tid, i);

        json_array_append_new(threads, describe_thread(profile, methods, track, tid));
    }
    if (tracks->len == 0)
        json_array_append_new(threads, describe_thread(profile, methods,
                                                       &(struct track){.events = no_events},
                                                       json_string("none")));
    return json_finish(
        json_pack("{so,s[],so}", "meta", describe_meta(profile), "libs", "threads", threads),
        JSON_COMPACT);
}
