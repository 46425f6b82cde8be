// `trace calls`: each entry and return, indented by the calls around it on its fiber.
#include "cli/trace/view.h"

#define INDENT_WIDTH 2
// Deeper lines give their depth as a number.
#define MAX_INDENT 60
// Nothing tells us that a fiber or a thread has ended, so past this many we start afresh.
#define MAX_FIBERS 100000

struct fiber {
    uint64_t id;
    unsigned number;     // in its thread, by first appearance
    GArray *open_levels; // of uint32_t, under --match: those of the shown calls under way
};

struct thread {
    GHashTable *fibers; // id -> struct fiber
    struct fiber *current;
};

struct flow {
    GHashTable *threads; // tid -> struct thread
    unsigned fiber_count;
};

static void fiber_free(void *data)
{
    struct fiber *fiber = data;

    g_array_unref(fiber->open_levels);
    g_free(fiber);
}

static void thread_free(void *data)
{
    struct thread *thread = data;

    g_hash_table_unref(thread->fibers);
    g_free(thread);
}

static void *flow_new(void)
{
    struct flow *flow = g_new0(struct flow, 1);

    flow->threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);
    return flow;
}

static void flow_free(void *state)
{
    struct flow *flow = state;

    g_hash_table_unref(flow->threads);
    g_free(flow);
}

static struct thread *find_thread(struct flow *flow, uint32_t tid)
{
    if (flow->fiber_count == MAX_FIBERS) {
        g_hash_table_remove_all(flow->threads);
        flow->fiber_count = 0;
    }

    struct thread *thread = g_hash_table_lookup(flow->threads, GUINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new0(struct thread, 1);
        thread->fibers = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, fiber_free);
        g_hash_table_insert(flow->threads, GUINT_TO_POINTER(tid), thread);
    }
    return thread;
}

static struct fiber *find_fiber(struct flow *flow, struct thread *thread, uint64_t id)
{
    struct fiber *fiber = g_hash_table_lookup(thread->fibers, &id);

    if (fiber)
        return fiber;
    fiber = g_new(struct fiber, 1);
    *fiber = (struct fiber){
        .id = id,
        .number = g_hash_table_size(thread->fibers) + 1,
        .open_levels = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    g_hash_table_insert(thread->fibers, &fiber->id, fiber);
    flow->fiber_count++;
    return fiber;
}

// Counts only the calls around it that are shown. Going by levels mends a return that was lost.
static uint32_t shown_depth(GArray *open_levels, const struct call_step *step)
{
    uint32_t depth = open_levels->len;

    while (depth > 0 && g_array_index(open_levels, uint32_t, depth - 1) >= step->level)
        depth--;
    g_array_set_size(open_levels, depth);
    if (!step->is_return)
        g_array_append_val(open_levels, step->level);
    return depth;
}

static void append_indent(uint32_t depth, GString *lines)
{
    const size_t start = lines->len;

    g_string_set_size(lines, start + MIN(depth, MAX_INDENT) * INDENT_WIDTH);
    memset(lines->str + start, ' ', lines->len - start);
    if (depth > MAX_INDENT)
        g_string_append_printf(lines, "[%u] ", depth);
}

static void print_step(void *state, struct trace_text *text, const struct trace_event *event,
                       GString *lines)
{
    const struct frame_text *method = trace_text_of_frame(text, event->method);
    const struct call_step *step = &event->step;

    if (!method->matches)
        return;

    struct thread *thread = find_thread(state, event->tid);
    struct fiber *fiber = find_fiber(state, thread, step->fiber);
    if (thread->current && thread->current != fiber) {
        trace_text_append_origin(text, event, lines);
        g_string_append_printf(lines, "== fiber %u\n", fiber->number);
    }
    thread->current = fiber;

    trace_text_append_origin(text, event, lines);
    append_indent(
        trace_text_is_filtered(text) ? shown_depth(fiber->open_levels, step) : step->level, lines);
    g_string_append(lines, step->is_return ? "<- " : "-> ");
    g_string_append(lines, method->name);
    if (*method->place)
        g_string_append(g_string_append(lines, "  "), method->place);
    if (step->is_return && event->weight >= 0)
        trace_text_append_duration(event->weight, g_string_append(lines, "  "));
    g_string_append_c(lines, '\n');
}

const struct trace_view trace_calls_view = {
    .events = &call_steps_type,
    .type = &profile_types[PROFILE_CALLS],
    .heading = TRACE_ORIGIN_HEADING "CALL\n",
    .new_state = flow_new,
    .print = print_step,
    .free_state = flow_free,
};
