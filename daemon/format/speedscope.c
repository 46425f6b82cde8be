// For speedscope: a sampled profile for each thread.
#include <stdlib.h>

#include "base/json.h"
#include "format/encoders.h"
#include "profile/method_tree.h"
#include "profile/tracks.h"

// Equal indexes and equal stacks are one JSON value each, or an hour would not fit in memory.
struct writer {
    const struct profile *profile;
    const struct function **methods;
    json_t *frames;
    GHashTable *indexes; // by method
    GHashTable *stacks;  // by id
};

static json_t *frame_index(const struct writer *writer, const struct function *method)
{
    json_t *index = g_hash_table_lookup(writer->indexes, method);

    if (index)
        return index;
    json_t *frame = json_pack("{ss}", "name", method->name);
    if (*method->file)
        json_object_set_new(frame, "file", json_string(method->file));
    if (function_line(method) != FRAME_NO_LINE)
        json_object_set_new(frame, "line", json_integer(method->first_line));
    index = json_integer((json_int_t)json_array_size(writer->frames));
    json_array_append_new(writer->frames, frame);
    g_hash_table_insert(writer->indexes, (void *)method, index);
    return index;
}

static json_t *stack_of(const struct writer *writer, uint32_t leaf)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(writer->profile));
    json_t *stack = g_hash_table_lookup(writer->stacks, GUINT_TO_POINTER(leaf));

    if (stack)
        return stack;
    stack = json_array();
    for (uint32_t id = leaf; id != STACK_EMPTY; id = nodes[id].parent)
        json_array_insert(stack, 0, frame_index(writer, writer->methods[id]));
    g_hash_table_insert(writer->stacks, GUINT_TO_POINTER(leaf), stack);
    return stack;
}

static const char *unit_of(const struct profile *profile)
{
    const char *unit = profile_type_measure(profile_header(profile)->type)->unit;

    return g_str_equal(unit, "nanoseconds") || g_str_equal(unit, "bytes") ? unit : "none";
}

// speedscope refuses a negative weight, so those make a profile of their own.
static json_t *describe_track(const struct writer *writer, const struct track *track,
                              bool of_decreases)
{
    g_autofree char *name = g_strconcat(of_decreases ? "decrease: " : "", track->name, NULL);
    json_int_t sum = 0;
    json_t *samples = json_array();
    json_t *weights = json_array();
    json_t *weight = NULL;
    uint32_t last = STACK_EMPTY;

    for (guint i = 0; i < track->events->len; i++) {
        const struct profile_event *event = &g_array_index(track->events, struct profile_event, i);
        const uint32_t stack = profile_row(writer->profile, event->row)->stack;

        if ((event->weight < 0) != of_decreases)
            continue;
        if (stack != last) {
            weight = json_integer(0);
            json_array_append(samples, stack_of(writer, stack));
            json_array_append_new(weights, weight);
        }
        json_integer_set(weight, json_integer_value(weight) + llabs(event->weight));
        sum += llabs(event->weight);
        last = stack;
    }
    return json_pack("{ss,ss,ss,si,sI,so,so}", "type", "sampled", "name", name, "unit",
                     unit_of(writer->profile), "startValue", 0, "endValue", sum, "samples", samples,
                     "weights", weights);
}

static void release(void *value)
{
    json_decref(value);
}

GBytes *speedscope_encode(const struct profile *profile,
                          G_GNUC_UNUSED const struct format_options *options)
{
    g_autofree const struct function **methods = methods_of_stacks(profile);
    g_autoptr(GHashTable) indexes = g_hash_table_new_full(NULL, NULL, NULL, release);
    g_autoptr(GHashTable) stacks = g_hash_table_new_full(NULL, NULL, NULL, release);
    const struct writer writer = {profile, methods, json_array(), indexes, stacks};
    g_autoptr(GPtrArray) tracks = tracks_by_time(profile);
    g_autoptr(GArray) no_events = g_array_new(FALSE, FALSE, sizeof(struct profile_event));
    g_autofree char *title = profile_describe(profile);
    json_t *profiles = json_array();

    for (guint i = 0; i < tracks->len; i++) {
        const struct track *track = tracks->pdata[i];
        const bool has_decreases = track->weight < track->length;

        if (!has_decreases || track->weight > -track->length)
            json_array_append_new(profiles, describe_track(&writer, track, false));
        if (has_decreases)
            json_array_append_new(profiles, describe_track(&writer, track, true));
    }
    if (tracks->len == 0) // speedscope refuses a file without any
        json_array_append_new(
            profiles,
            describe_track(&writer, &(struct track){.name = "no samples", .events = no_events},
                           false));
    return json_finish(json_pack("{ss,ss,ss,si,s{so},so}", "$schema",
                                 "https://www.speedscope.app/file-format-schema.json", "name",
                                 title, "exporter", "rbloupe@" RBLOUPE_VERSION,
                                 "activeProfileIndex", 0, "shared", "frames", writer.frames,
                                 "profiles", profiles),
                       JSON_COMPACT);
}
