// The section "slow". Its requests share one tree of stacks, since nearly all their frames are a
// framework's.
#include "format/numbering.h"
#include "profile/request_log.h"
#include "store/label_sets.h"
#include "store/request_record.h"
#include "store/stack_section.h"

// A long request's time order is kept to this part of its length.
#define SLICES 500
// Of the whole record. A request that comes past either is listed without its profile.
#define MAX_EVENTS 100000
#define MAX_NODES  200000
#define MAX_FRAMES 4000000 // that decoding goes through

struct encoding {
    struct stack_tree *stacks;
    struct numbering sets;
    size_t events;
    size_t frames;
};

static int earliest_first(const void *left, const void *right)
{
    const int64_t a = ((const struct profile_event *)left)->time_ns;
    const int64_t b = ((const struct profile_event *)right)->time_ns;

    return (a > b) - (a < b);
}

// In order, with those of one row joined if they follow each other or lie in one slice.
static GArray *join_events(const struct slow_request *request)
{
    const struct profile *profile = request->profile;
    const GArray *timeline = profile_timeline(profile);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct profile_event));
    GArray *joined = g_array_new(FALSE, FALSE, sizeof(struct profile_event));
    g_autofree guint *latest = g_new0(guint, profile_row_count(profile) + 1); // each row's, + 1
    const int64_t slice_ns = request->duration_ns / SLICES + 1;

    if (timeline)
        g_array_append_vals(all, timeline->data, timeline->len);
    for (uint32_t i = 0; !timeline && i < profile_row_count(profile); i++)
        g_array_append_vals(all,
                            &(struct profile_event){.count = profile_row(profile, i)->count,
                                                    .weight = profile_row(profile, i)->weight,
                                                    .row = i},
                            1);
    g_array_sort(all, earliest_first);
    for (guint i = 0; i < all->len; i++) {
        const struct profile_event *event = &g_array_index(all, struct profile_event, i);
        const guint place = latest[event->row];
        struct profile_event *earlier =
            place ? &g_array_index(joined, struct profile_event, place - 1) : NULL;

        if (earlier &&
            (place == joined->len || earlier->time_ns / slice_ns == event->time_ns / slice_ns)) {
            earlier->count += event->count;
            earlier->weight += event->weight;
        } else {
            latest[event->row] = g_array_append_vals(joined, event, 1)->len;
        }
    }
    return joined;
}

// NULL if it does not fit. Its nodes are ids in the tree, until that is complete.
static History__SlowProfiles__Profile *
encode_profile(struct encoding *encoding, const struct slow_request *request, GPtrArray *memory)
{
    g_autoptr(GArray) events = join_events(request);
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    History__SlowProfiles__Profile message = HISTORY__SLOW_PROFILES__PROFILE__INIT;
    size_t frame_count = encoding->frames;

    if (encoding->events + events->len > MAX_EVENTS)
        return NULL;
    message.id = request->id;
    message.start_ns = request->start_ns;
    message.duration_ns = request->duration_ns;
    message.period = profile_header(request->profile)->period;
    NEW_COLUMN(memory, message, event_node, events->len);
    NEW_COLUMN(memory, message, event_set, events->len);
    NEW_COLUMN(memory, message, event_ns, events->len);
    NEW_COLUMN(memory, message, event_count, events->len);
    for (guint i = 0; i < events->len; i++) {
        const struct profile_event *event = &g_array_index(events, struct profile_event, i);
        const struct sample sample = profile_sample_of_row(
            request->profile, profile_row(request->profile, event->row), frames);

        frame_count += sample.depth;
        message.event_node[i] =
            stack_tree_insert(encoding->stacks, sample.frames, sample.depth, MAX_NODES);
        if (message.event_node[i] == STACK_EMPTY || frame_count > MAX_FRAMES)
            return NULL;
        message.event_set[i] = numbering_place(&encoding->sets, sample.labels);
        message.event_ns[i] = event->weight;
        message.event_count[i] = event->count;
    }
    encoding->events += events->len;
    encoding->frames = frame_count;
    return kept_copy(memory, &message, sizeof(message));
}

static const ProtobufCMessage *encode(void *record, GPtrArray *memory)
{
    struct request_log *log = record;
    struct encoding encoding = {.stacks = stack_tree_new(), .sets = numbering_of_pointers()};
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    History__SlowProfiles message = HISTORY__SLOW_PROFILES__INIT;

    request_log_trim_slow(log, REQUEST_LOG_SLOW, REQUEST_LOG_SLOW_EACH);
    NEW_COLUMN(memory, message, profile, log->slow->len);
    for (guint i = 0; i < log->slow->len; i++) {
        const struct slow_request *request = ((struct kept_request *)log->slow->pdata[i])->request;

        message.profile[sets->len] = encode_profile(&encoding, request, memory);
        if (message.profile[sets->len])
            g_ptr_array_add(sets, (void *)request->labels);
    }
    message.n_profile = sets->len;
    g_ptr_array_extend(sets, encoding.sets.items, NULL, NULL);

    g_autofree uint32_t *places = stack_tree_places(encoding.stacks);
    const History__Stacks stacks = stack_section_encode(encoding.stacks, places, memory);
    const History__LabelSets labels = label_sets_encode(sets, memory);

    for (size_t i = 0; i < message.n_profile; i++) {
        for (size_t j = 0; j < message.profile[i]->n_event_node; j++)
            message.profile[i]->event_node[j] = places[message.profile[i]->event_node[j]];
    }
    message.stacks = kept_copy(memory, &stacks, sizeof(stacks));
    message.labels = kept_copy(memory, &labels, sizeof(labels));
    stack_tree_free(encoding.stacks);
    numbering_clear(&encoding.sets);
    return kept_copy(memory, &message, sizeof(message));
}

struct decoding {
    const History__SlowProfiles *message;
    GPtrArray *frames;
    uint32_t *parents; // by node
    GPtrArray *sets;
    size_t frames_left;
};

static uint32_t *find_parents(const History__Stacks *stacks)
{
    uint32_t *parents = g_new0(uint32_t, stacks->n_node_rise + 1);

    for (uint32_t node = 1; node <= stacks->n_node_rise; node++) {
        parents[node] = node - 1;
        for (uint32_t rise = stacks->node_rise[node - 1]; rise > 0; rise--)
            parents[node] = parents[parents[node]];
    }
    return parents;
}

static bool add_events(struct decoding *decoding, const History__SlowProfiles__Profile *message,
                       struct profile *profile)
{
    const History__Stacks *stacks = decoding->message->stacks;
    const size_t first_set = decoding->message->n_profile;
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    struct sample sample = {0};

    for (size_t i = 0; i < message->n_event_node; i++) {
        if (!message->event_node[i] || message->event_node[i] > stacks->n_node_frame ||
            message->event_set[i] >= decoding->sets->len - first_set ||
            (uint64_t)message->event_ns[i] >
                (uint64_t)(INT64_MAX / 2 - sample.time_ns - sample.weight) ||
            (uint64_t)message->event_count[i] > UINT32_MAX)
            return false;
        g_ptr_array_set_size(frames, 0);
        for (uint32_t node = message->event_node[i]; node; node = decoding->parents[node])
            g_ptr_array_add(frames, decoding->frames->pdata[stacks->node_frame[node - 1]]);
        if (frames->len > decoding->frames_left)
            return false;
        decoding->frames_left -= frames->len;
        sample.time_ns += sample.weight;
        sample.count = message->event_count[i];
        sample.weight = message->event_ns[i];
        sample.labels = decoding->sets->pdata[first_set + message->event_set[i]];
        sample.depth = frames->len;
        sample.frames = (const struct frame *const *)frames->pdata;
        profile_add(profile, &sample);
    }
    return true;
}

static bool add_profile(struct decoding *decoding, size_t index, struct request_log *log)
{
    const History__SlowProfiles__Profile *message = decoding->message->profile[index];
    const size_t count = message->n_event_node;
    g_autoptr(slow_request_t) request = slow_request_new();

    request->id = message->id;
    request->labels = labels_ref(decoding->sets->pdata[index]);
    request->start_ns = message->start_ns;
    request->duration_ns = message->duration_ns;
    request->profile =
        profile_new(&(struct profile_header){&profile_types[PROFILE_WALL], MAX(message->period, 1),
                                             message->start_ns, message->duration_ns});
    profile_keep_timeline(request->profile);
    request_log_add_kept(log, &(struct kept_request){.request = request});
    return message->start_ns >= 0 && message->duration_ns > 0 && message->n_event_set == count &&
           message->n_event_ns == count && message->n_event_count == count &&
           add_events(decoding, message, request->profile);
}

// With no list, all are.
static bool is_listed(const struct request_log *list, const History__SlowProfiles__Profile *message)
{
    for (guint i = 0; list && i < list->slow->len; i++) {
        const struct slow_request *request = ((struct kept_request *)list->slow->pdata[i])->request;

        if (request->id == message->id && request->start_ns == message->start_ns)
            return true;
    }
    return !list;
}

static void *decode_listed(const ProtobufCMessage *unpacked, const void *list)
{
    const History__SlowProfiles *message = (const History__SlowProfiles *)unpacked;
    struct label_sets_cursor cursor = {.sets = message->labels};

    if (!message->stacks || !message->labels || message->n_profile > REQUEST_LOG_SLOW ||
        !stack_section_is_sound(message->stacks) || !stack_section_names_fit(message->stacks) ||
        !label_sets_are_sound(message->labels) || message->labels->n_set_size < message->n_profile)
        return NULL;

    g_autoptr(GPtrArray) frames = stack_section_frames(message->stacks);
    g_autofree uint32_t *parents = find_parents(message->stacks);
    g_autoptr(GPtrArray) sets = g_ptr_array_new_with_free_func((GDestroyNotify)labels_unref);
    g_autoptr(request_log_t) log = request_log_new();
    struct decoding decoding = {message, frames, parents, sets, MAX_FRAMES};

    for (size_t i = 0; i < message->labels->n_set_size; i++) {
        const struct labels set = label_sets_next(&cursor);

        g_ptr_array_add(sets, (void *)labels_get(set.items, set.count));
    }
    for (size_t i = 0; i < message->n_profile; i++) {
        if (is_listed(list, message->profile[i]) && !add_profile(&decoding, i, log))
            return NULL;
    }
    return g_steal_pointer(&log);
}

static void *decode(const ProtobufCMessage *unpacked)
{
    return decode_listed(unpacked, NULL);
}

const struct record_type slow_profile_record_type = {
    .section = "slow",
    .message = &history__slow_profiles__descriptor,
    .create = request_record_create,
    .destroy = request_record_destroy,
    .merge = request_record_merge,
    .encode = encode,
    .decode = decode,
    .decode_listed = decode_listed,
};
