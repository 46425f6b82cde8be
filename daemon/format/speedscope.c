// For speedscope: a sampled profile for each thread.
#include <stdlib.h>

#include "base/json.h"
#include "format/encoders.h"
#include "format/numbering.h"
#include "format/text_limit.h"
#include "profile/method_tree.h"
#include "profile/tracks.h"

#define FRAME_INDEX_SIZE 4 // bytes, with its comma, as a rule

struct writer {
    const struct profile *profile;
    struct sink *sink;
    const struct stack_node *nodes;
    const uint32_t *frames; // each stack's leaf, as a place in the shared frames
    GArray *path;           // room for one stack's
};

// Goes through a track's events of one sign, and joins those that repeat a stack. speedscope
// refuses a negative weight, so those make a profile of their own.
struct runs {
    const struct track *track;
    bool of_decreases;
    size_t next; // event
    // Of the last run that was found:
    uint32_t stack;
    int64_t weight;
};

static bool find_next_run(struct runs *runs)
{
    bool is_found = false;

    for (runs->weight = 0; runs->next < track_event_count(runs->track); runs->next++) {
        const struct profile_event event = track_event(runs->track, runs->next);
        const uint32_t stack = profile_row(runs->track->profile, event.row)->stack;

        if ((event.weight < 0) != runs->of_decreases)
            continue;
        if (is_found && stack != runs->stack)
            break;
        is_found = true;
        runs->stack = stack;
        runs->weight += llabs(event.weight);
    }
    return is_found;
}

static bool is_within_text_limit(const struct writer *writer, const GPtrArray *tracks)
{
    uint64_t size = 0;

    for (guint i = 0; i < 2 * tracks->len; i++) {
        struct runs runs = {.track = tracks->pdata[i / 2], .of_decreases = i % 2};

        while (find_next_run(&runs)) {
            if (!text_limit_add(&size, (size_t)FRAME_INDEX_SIZE * writer->nodes[runs.stack].depth,
                                writer->sink))
                return false;
        }
    }
    return true;
}

static uint32_t *number_frames(const struct profile *profile, const struct numbering *numbering)
{
    const uint32_t size = stack_tree_size(profile_stacks(profile));
    g_autofree const struct function **methods = methods_of_stacks(profile);
    uint32_t *frames = g_new0(uint32_t, size);

    for (uint32_t id = 1; id < size; id++)
        frames[id] = numbering_place(numbering, methods[id]);
    return frames;
}

static json_t *describe_frame(const struct function *method)
{
    json_t *frame = json_pack("{ss}", "name", method->name);

    if (*method->file)
        json_object_set_new(frame, "file", json_string(method->file));
    if (function_line(method) != FRAME_NO_LINE)
        json_object_set_new(frame, "line", json_integer(method->first_line));
    return frame;
}

static void write_stack(const struct writer *writer, uint32_t leaf)
{
    const struct stack_node *nodes = writer->nodes;
    GArray *path = g_array_set_size(writer->path, nodes[leaf].depth);

    for (uint32_t id = leaf; id != STACK_EMPTY; id = nodes[id].parent)
        g_array_index(path, uint32_t, nodes[id].depth - 1) = writer->frames[id];
    g_string_append_c(writer->sink->text, '[');
    for (guint i = 0; i < path->len && json_start_item(writer->sink, i); i++)
        sink_append_integer(writer->sink, g_array_index(path, uint32_t, i));
    g_string_append_c(writer->sink->text, ']');
}

static const char *unit_of(const struct profile *profile)
{
    const char *unit = profile_type_measure(profile_header(profile)->type)->unit;

    return g_str_equal(unit, "nanoseconds") || g_str_equal(unit, "bytes") ? unit : "none";
}

// `index` is its place among the profiles.
static void write_profile(const struct writer *writer, size_t index, const char *name,
                          const struct track *track, bool of_decreases)
{
    struct sink *sink = writer->sink;
    g_autofree char *title = g_strconcat(of_decreases ? "decrease: " : "", name, NULL);
    const json_int_t sum = (track->length + (of_decreases ? -track->weight : track->weight)) / 2;
    struct runs runs = {.track = track, .of_decreases = of_decreases};

    json_start_item(sink, index);
    g_string_append_c(sink->text, '{');
    json_write(sink,
               json_pack("{ss,ss,ss,si,sI}", "type", "sampled", "name", title, "unit",
                         unit_of(writer->profile), "startValue", 0, "endValue", sum),
               JSON_COMPACT | JSON_EMBED);
    g_string_append(sink->text, ",\"samples\":[");
    for (size_t i = 0; find_next_run(&runs) && json_start_item(sink, i); i++)
        write_stack(writer, runs.stack);
    g_string_append(sink->text, "],\"weights\":[");
    runs.next = 0;
    for (size_t i = 0; find_next_run(&runs) && json_start_item(sink, i); i++)
        sink_append_integer(sink, runs.weight);
    g_string_append(sink->text, "]}");
}

static void write_profiles(const struct writer *writer, const GPtrArray *tracks)
{
    size_t count = 0;

    for (guint i = 0; i < tracks->len && !writer->sink->error; i++) {
        const struct track *track = tracks->pdata[i];
        const bool has_decreases = track->weight < track->length;
        g_autofree char *name = track_name(track);

        if (!has_decreases || track->weight > -track->length)
            write_profile(writer, count++, name, track, false);
        if (has_decreases)
            write_profile(writer, count++, name, track, true);
    }
    if (tracks->len == 0) // speedscope refuses a file without any
        write_profile(writer, 0, "no samples", &(struct track){0}, false);
}

void speedscope_write(const struct profile *profile,
                      G_GNUC_UNUSED const struct format_options *options, struct sink *sink)
{
    g_auto(numbering_t) methods = numbering_of_pointers();
    g_autofree uint32_t *frames = number_frames(profile, &methods);
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autoptr(GPtrArray) tracks = tracks_by_time(profile);
    g_autofree char *title = profile_describe(profile);
    const struct writer writer = {profile, sink, stack_tree_nodes(profile_stacks(profile)), frames,
                                  path};

    if (!is_within_text_limit(&writer, tracks))
        return;
    g_string_append_c(sink->text, '{');
    json_write(sink,
               json_pack("{ss,ss,ss,si}", "$schema",
                         "https://www.speedscope.app/file-format-schema.json", "name", title,
                         "exporter", "rbloupe@" RBLOUPE_VERSION, "activeProfileIndex", 0),
               JSON_COMPACT | JSON_EMBED);
    g_string_append(sink->text, ",\"shared\":{\"frames\":[");
    for (guint i = 0; i < methods.items->len && json_start_item(sink, i); i++)
        json_write(sink, describe_frame(methods.items->pdata[i]), JSON_COMPACT);
    g_string_append(sink->text, "]},\"profiles\":[");
    write_profiles(&writer, tracks);
    g_string_append(sink->text, "]}\n");
}
