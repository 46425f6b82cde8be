#include "sampler/call_flow.h"

#include "sampler/subscriptions.h"

#define MAX_FIBERS 4096
#define MAX_DEPTH  20000

struct call {
    uint64_t frame; // deeper calls lie lower
    const struct frame *method;
    int64_t began_ns;
};

struct call_flow {
    const GPtrArray *subscriptions;
    const struct profile_type *type;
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
static void emit(const struct call_flow *flow, const struct sample *at, const struct frame *method,
                 const struct call_step *step, int64_t length_ns)
{
    const struct sample sample = {
        .time_ns = at->time_ns,
        .pid = at->pid,
        .tid = at->tid,
        .count = 1,
        .weight = length_ns,
        .labels = at->labels,
        .depth = 1,
        .frames = &method,
        .step = step,
    };

    subscriptions_deliver(flow->subscriptions, flow->type, &sample);
}

static void close_innermost(GArray *calls, const struct call_flow *flow, const struct sample *at,
                            uint64_t fiber, const struct frame *method)
{
    const struct call *call = innermost(calls);

    emit(flow, at, method ? method : call->method, &(struct call_step){true, calls->len - 1, fiber},
         at->time_ns - call->began_ns);
    g_array_set_size(calls, calls->len - 1);
}

static void close_below(GArray *calls, const struct call_flow *flow, const struct sample *at,
                        uint64_t fiber, uint64_t frame)
{
    while (calls->len && innermost(calls)->frame < frame)
        close_innermost(calls, flow, at, fiber, NULL);
}

static bool is_innermost(const GArray *calls, uint64_t frame)
{
    return calls->len && innermost(calls)->frame == frame;
}

// A method with no source of its own is shown at its call.
static const struct frame *locate(const struct call_hit *hit)
{
    const struct sample *sample = hit->sample;
    const struct frame *leaf = sample->frames[0];
    const struct frame *place = leaf;

    for (uint32_t i = 1; i < sample->depth && frame_line(place) == FRAME_NO_LINE; i++)
        place = sample->frames[i];
    if (place == leaf && hit->is_entry && !hit->is_c)
        return frame_get(leaf->function, leaf->function->first_line);

    const struct function *function =
        function_get(leaf->function->name, place->function->file, leaf->function->first_line);
    const struct frame *frame = frame_get(function, place->line);
    function_unref(function);
    return frame;
}

static GArray *calls_of(const struct call_flow *flow, uint64_t fiber)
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

void call_flow_take(struct call_flow *flow, const struct call_hit *hit)
{
    const struct sample *at = hit->sample;
    const uint64_t fiber = hit->fiber;
    GArray *calls = calls_of(flow, fiber);
    struct call call = {.frame = hit->frame, .began_ns = at->time_ns};

    if (hit->is_entry) {
        call.method = locate(hit);
        close_below(calls, flow, at, fiber, calls->len < MAX_DEPTH ? call.frame + 1 : UINT64_MAX);
        emit(flow, at, call.method, &(struct call_step){false, calls->len, fiber}, 0);
        g_array_append_val(calls, call);
        return;
    }
    close_below(calls, flow, at, fiber, call.frame);

    const bool is_paired = is_innermost(calls, call.frame);
    const struct frame *method = is_paired && hit->is_c ? NULL : locate(hit);
    if (is_paired)
        close_innermost(calls, flow, at, fiber, method);
    else
        emit(flow, at, method, &(struct call_step){true, calls->len, fiber}, -1);
    g_clear_pointer(&method, frame_unref);
    if (calls->len == 0)
        g_hash_table_remove(flow->fibers, GSIZE_TO_POINTER(fiber));
}

bool call_flow_is_at(const struct call_flow *flow, uint64_t fiber, uint64_t frame)
{
    const GArray *calls = g_hash_table_lookup(flow->fibers, GSIZE_TO_POINTER(fiber));

    return calls && is_innermost(calls, frame);
}

struct call_flow *call_flow_new(const GPtrArray *subscriptions, const struct profile_type *type)
{
    struct call_flow *flow = g_new(struct call_flow, 1);

    *flow = (struct call_flow){
        .subscriptions = subscriptions,
        .type = type,
        .fibers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
    };
    return flow;
}

void call_flow_free(struct call_flow *flow)
{
    g_hash_table_unref(flow->fibers);
    g_free(flow);
}
