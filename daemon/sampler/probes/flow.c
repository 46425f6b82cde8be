// The flow of calls: pairs each return with its entry, on each fiber.
//
// Exceptions and `throw` end some calls without a probe. So each open call is kept with the place
// of its control frame, and any hit at or above that place shows that the call is over.
#include "sampler/probes/tracker.h"

#define MAX_FIBERS 4096
#define MAX_DEPTH  20000

struct call {
    uint64_t frame; // deeper calls lie lower
    const struct frame *method;
    int64_t began_ns;
};

struct flow {
    GHashTable *fibers; // each one's array of open calls
};

static void clear_call(void *call)
{
    frame_unref(((struct call *)call)->method);
}

static const struct call *innermost(const GArray *calls)
{
    return calls->len ? &g_array_index(calls, struct call, calls->len - 1) : NULL;
}

// `at` is the hit that shows the step.
static void emit(const struct feed *feed, const struct sample *at, const struct frame *method,
                 const struct call_step *step, int64_t length_ns)
{
    feed_emit_sample(feed, &(struct sample){.time_ns = at->time_ns,
                                            .pid = at->pid,
                                            .tid = at->tid,
                                            .count = 1,
                                            .weight = length_ns,
                                            .labels = at->labels,
                                            .depth = 1,
                                            .frames = &method,
                                            .step = step});
}

static void close_innermost(GArray *calls, const struct feed *feed, const struct sample *at,
                            uint64_t fiber, const struct frame *method)
{
    const struct call *call = innermost(calls);

    emit(feed, at, method ? method : call->method, &(struct call_step){true, calls->len - 1, fiber},
         at->time_ns - call->began_ns);
    g_array_set_size(calls, calls->len - 1);
}

static void close_below(GArray *calls, const struct feed *feed, const struct sample *at,
                        uint64_t fiber, uint64_t frame)
{
    while (calls->len && innermost(calls)->frame < frame)
        close_innermost(calls, feed, at, fiber, NULL);
}

static bool is_innermost(const GArray *calls, const struct call *call)
{
    return calls->len && innermost(calls)->frame == call->frame;
}

// A method with no source of its own is shown at its call.
static const struct frame *locate(const struct raw_event *event, const struct sample *sample)
{
    const struct frame *leaf = sample->frames[0];
    const struct frame *place = leaf;

    for (uint32_t i = 1; i < sample->depth && frame_line(place) == FRAME_NO_LINE; i++)
        place = sample->frames[i];
    if (place == leaf && event->site == SITE_METHOD_ENTRY)
        return frame_get(leaf->function, leaf->function->first_line);

    const struct function *function =
        function_get(leaf->function->name, place->function->file, leaf->function->first_line);
    const struct frame *frame = frame_get(function, place->line);
    function_unref(function);
    return frame;
}

static GArray *calls_of(const struct flow *flow, uint64_t fiber)
{
    GArray *calls = g_hash_table_lookup(flow->fibers, GSIZE_TO_POINTER(fiber));

    if (calls)
        return calls;
    if (g_hash_table_size(flow->fibers) >= MAX_FIBERS)
        g_hash_table_remove_all(flow->fibers);
    calls = g_array_new(FALSE, FALSE, sizeof(struct call));
    g_array_set_clear_func(calls, clear_call);
    g_hash_table_insert(flow->fibers, GSIZE_TO_POINTER(fiber), calls);
    return calls;
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    const struct sample sample = feed_name(feed, raw);
    const bool is_c = event->site == SITE_C_ENTRY || event->site == SITE_C_RETURN;
    const uint64_t fiber = event->context;
    GArray *calls = calls_of(state, fiber);
    struct call call = {
        .frame = event->frame,
        .method = locate(event, &sample),
        .began_ns = sample.time_ns,
    };

    if (event->site == SITE_METHOD_ENTRY || event->site == SITE_C_ENTRY) {
        close_below(calls, feed, &sample, fiber,
                    calls->len < MAX_DEPTH ? call.frame + 1 : UINT64_MAX);
        emit(feed, &sample, call.method, &(struct call_step){false, calls->len, fiber}, 0);
        g_array_append_val(calls, call);
        return;
    }
    close_below(calls, feed, &sample, fiber, call.frame);
    if (is_innermost(calls, &call))
        close_innermost(calls, feed, &sample, fiber, is_c ? NULL : call.method);
    else
        emit(feed, &sample, call.method, &(struct call_step){true, calls->len, fiber}, -1);
    clear_call(&call);
    if (calls->len == 0)
        g_hash_table_remove(((struct flow *)state)->fibers, GSIZE_TO_POINTER(fiber));
}

static void poll(void *state, const struct feed *feed G_GNUC_UNUSED, const struct reading *reading)
{
    if (reading->is_first)
        ((struct flow *)state)->fibers =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
}

static void clear(void *state)
{
    g_hash_table_unref(((struct flow *)state)->fibers);
}

const struct tracker_class flow_tracker = {
    .size = sizeof(struct flow), .take = take, .poll = poll, .clear = clear};
