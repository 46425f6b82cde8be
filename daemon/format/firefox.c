// For the Firefox Profiler: a timeline for each thread, in version 48 of its processed format.
#include "base/clock.h"
#include "base/json.h"
#include "format/encoders.h"
#include "format/firefox_events.h"
#include "format/text_limit.h"
#include "profile/origin.h"

#define GECKO_VERSION     28
#define PROCESSED_VERSION 48

static double in_ms(int64_t ns)
{
    return (double)ns / NS_PER_MS;
}

// Takes `tid`.
static void write_thread(const struct track *track, json_t *tid, struct firefox_tables *tables,
                         struct sink *sink)
{
    g_autofree char *name = g_strconcat(track->is_base ? "base: " : "",
                                        track->thread ? track->thread : "(unnamed)", NULL);
    json_t *thread = json_pack(
        "{ss,sb,ss,ss,ss,so,si,sn,si,sn,s[],sb}", "name", name, "isMainThread",
        !track->is_base && g_strcmp0(track->thread, "main") == 0, "processType", "default",
        "processName", track->process ? track->process : "ruby", "pid",
        track->pid ? track->pid : "0", "tid", tid, "processStartupTime", 0, "processShutdownTime",
        "registerTime", 0, "unregisterTime", "pausedRanges", "showMarkersInTimeline", true);

    g_string_append_c(sink->text, '{');
    json_write(sink, thread, JSON_COMPACT | JSON_EMBED);
    firefox_tables_fill(tables, track);
    firefox_events_write(track, tables, sink);
    firefox_tables_write(tables, sink);
    g_string_append_c(sink->text, '}');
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

static bool is_within_text_limit(const GPtrArray *tracks, struct firefox_tables *tables,
                                 struct sink *sink)
{
    uint64_t size = 0;

    for (guint i = 0; i < tracks->len; i++) {
        firefox_tables_fill(tables, tracks->pdata[i]);
        if (!text_limit_add(&size, firefox_tables_text_size(tables), sink))
            return false;
    }
    return true;
}

// A thread's id must be unique, and one native thread has a track for each of its names.
void firefox_write(const struct profile *profile,
                   G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    g_autoptr(firefox_tables_t) tables = firefox_tables_new(profile);
    g_autoptr(GPtrArray) tracks = tracks_by_time(profile);
    g_autoptr(GHashTable) tids = g_hash_table_new(NULL, NULL);

    if (!is_within_text_limit(tracks, tables, sink))
        return;
    g_string_append(sink->text, "{\"meta\":");
    json_write(sink, describe_meta(profile), JSON_COMPACT);
    g_string_append(sink->text, ",\"libs\":[],\"threads\":[");
    for (guint i = 0; i < tracks->len && json_start_item(sink, i); i++) {
        const struct track *track = tracks->pdata[i];
        json_t *tid = !track_has_real_tid(track) ? json_sprintf("none (%u)", i)
                      : g_hash_table_add(tids, GUINT_TO_POINTER(track->tid))
                          ? json_integer(track->tid)
                          : json_sprintf("%u (%u)", track->tid, i);

        write_thread(track, tid, tables, sink);
    }
    if (tracks->len == 0)
        write_thread(&(struct track){.profile = profile}, json_string("none"), tables, sink);
    g_string_append(sink->text, "]}\n");
}
