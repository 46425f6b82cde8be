#include "sampler/extension/harvest.h"

#include <string.h>

#include "sampler/subscriptions.h"

// More than any process calls one method between two looks.
#define MAX_NEW_CALLS (UINT64_C(1) << 40)

void harvest_clear(struct harvest *harvest)
{
    g_clear_pointer(&harvest->counted, g_free);
    g_clear_pointer(&harvest->flow, call_flow_free);
}

static struct call_node node_at(const struct harvest *harvest, uint32_t index)
{
    return *(const volatile struct call_node *)&harvest->file->nodes[index % CALL_MAX_NODES];
}

// The sample borrows its frames until the next call.
static struct sample sample_of(struct harvest *harvest, uint32_t index, int64_t time_ns)
{
    struct ruby_stack *stack = harvest->stack;
    struct call_node node = node_at(harvest, index);
    const struct call_context context =
        answers_context(harvest->answers, node.context, harvest->process);
    bool is_replaced = false;

    stack->depth = 0;
    for (uint32_t i = 0; i <= RAW_MAX_FRAMES; i++, node = node_at(harvest, node.parent)) {
        struct code *code = answers_code(harvest->answers, node.code);

        if (!code)
            stack->frames[stack->depth++] =
                stack->markers[node.code == CODE_TRUNCATED ? MARKER_TRUNCATED : MARKER_UNKNOWN];
        else if (!is_replaced)
            stack->frames[stack->depth++] = code_frame_at(code, code->start + node.offset);
        is_replaced = code && code->replaces_caller;
        if (node.parent == NODE_ROOT)
            break;
    }
    return (struct sample){
        .time_ns = time_ns,
        .pid = (uint32_t)harvest->pid,
        .tid = context.tid,
        .labels = context.labels,
        .depth = stack->depth,
        .frames = stack->frames,
    };
}

static uint32_t nodes_in_file(const struct harvest *harvest)
{
    const uint32_t count = CALL_OBSERVE(harvest->file->node_count);

    return MIN(count, CALL_MAX_NODES);
}

void harvest_counts(struct harvest *harvest, int64_t time_ns)
{
    const uint32_t node_count = nodes_in_file(harvest);

    if (node_count > harvest->node_count) {
        harvest->counted = g_renew(uint64_t, harvest->counted, node_count);
        memset(harvest->counted + harvest->node_count, 0,
               (node_count - harvest->node_count) * sizeof(uint64_t));
        harvest->node_count = node_count;
    }
    for (uint32_t i = NODE_FIRST_ADDED; i < harvest->node_count; i++) {
        const uint64_t count = CALL_OBSERVE(harvest->file->nodes[i].count);
        const uint64_t new_calls = count - harvest->counted[i];

        if (count <= harvest->counted[i] || new_calls >= MAX_NEW_CALLS)
            continue;
        harvest->counted[i] = count;

        struct sample sample = sample_of(harvest, i, time_ns);
        sample.count = sample.weight = (int64_t)new_calls;
        subscriptions_deliver(harvest->subscriptions, harvest->type, &sample);
    }
}

bool harvest_is_truncated(const struct harvest *harvest)
{
    return nodes_in_file(harvest) >= CALL_MAX_NODES - CALL_SPARE_NODES;
}

void harvest_look_for_steps(struct harvest *harvest)
{
    const uint64_t waiting = CALL_OBSERVE(harvest->file->steps_written) - harvest->steps_read;

    harvest->steps_seen = harvest->steps_read + (waiting <= CALL_RING_STEPS ? waiting : 0);
}

static const volatile struct raw_step *next_step(const struct harvest *harvest)
{
    return &harvest->file->steps[harvest->steps_read % CALL_RING_STEPS];
}

int64_t harvest_next_step_ns(const struct harvest *harvest, int64_t now_ns)
{
    if (harvest->steps_read == harvest->steps_seen)
        return INT64_MAX;

    const int64_t time_ns = next_step(harvest)->time_ns;
    return CLAMP(time_ns, harvest->last_step_ns, now_ns);
}

// A C method's frame comes after its entry, and mostly goes before its return.
static uint64_t frame_of(const struct harvest *harvest, const struct raw_step *step)
{
    const bool has_frame = step->kind == STEP_C_RETURN
                               ? call_flow_is_at(harvest->flow, step->fiber, step->frame)
                               : step->kind != STEP_C_ENTRY;

    return has_frame ? step->frame : step->frame - harvest->frame_size;
}

void harvest_steps(struct harvest *harvest, int64_t until_ns, int64_t now_ns)
{
    int64_t time_ns = harvest_next_step_ns(harvest, now_ns);

    if (!harvest->flow)
        harvest->flow = call_flow_new(harvest->subscriptions, harvest->type);
    do {
        const struct raw_step step = *next_step(harvest);
        const struct sample sample = sample_of(harvest, step.node, time_ns);
        const struct call_hit hit = {
            .sample = &sample,
            .fiber = step.fiber,
            .frame = frame_of(harvest, &step),
            .is_entry = step.kind == STEP_ENTRY || step.kind == STEP_C_ENTRY,
            .is_c = step.kind == STEP_C_ENTRY || step.kind == STEP_C_RETURN,
        };

        call_flow_take(harvest->flow, &hit);
        harvest->last_step_ns = time_ns;
        harvest->steps_read++;
        time_ns = harvest_next_step_ns(harvest, now_ns);
    } while (time_ns <= MIN(until_ns, now_ns));
    CALL_PUBLISH(harvest->file->steps_read, harvest->steps_read);
}
