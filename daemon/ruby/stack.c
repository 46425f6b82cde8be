#include "ruby/stack.h"

#include <errno.h>

static const char *const marker_names[MARKER_COUNT] = {
    [MARKER_UNKNOWN] = FRAME_UNKNOWN,           [MARKER_TRUNCATED] = FRAME_TRUNCATED,
    [MARKER_NATIVE] = "(native code)",          [MARKER_GC] = FRAME_GC,
    [MARKER_MARKING] = FRAME_MARKING,           [MARKER_SWEEPING] = FRAME_SWEEPING,
    [MARKER_NOT_OBSERVED] = FRAME_NOT_OBSERVED,
};

struct ruby_stack *ruby_stack_new(void)
{
    struct ruby_stack *stack = g_new0(struct ruby_stack, 1);

    for (size_t i = 0; i < MARKER_COUNT; i++)
        stack->markers[i] = frame_get_marker(marker_names[i]);
    return stack;
}

void ruby_stack_free(struct ruby_stack *stack)
{
    if (!stack)
        return;
    for (size_t i = 0; i < MARKER_COUNT; i++)
        frame_unref(stack->markers[i]);
    g_free(stack);
}

static void add_frame(struct ruby_stack *stack, const struct frame *frame, uint16_t raw_index)
{
    stack->raw_indexes[stack->depth] = raw_index;
    stack->frames[stack->depth++] = frame;
}

static void add_marker(struct ruby_stack *stack, enum stack_marker marker)
{
    add_frame(stack, stack->markers[marker], UINT16_MAX);
}

static enum stack_flaw flaw_of(enum raw_frame_kind kind, const struct named_frame *named)
{
    if (kind == RAW_FRAME_GAP)
        return FLAW_TRUNCATED;
    if (named->is_torn)
        return FLAW_TORN;
    if (named->shortage == EDQUOT || named->shortage == ETIMEDOUT)
        return named->shortage == EDQUOT ? FLAW_OVER_BUDGET : FLAW_STALLED;
    return kind == RAW_FRAME_CODE && !named->shortage ? FLAW_CODE_GONE : FLAW_UNREADABLE;
}

static void add_flaw(struct ruby_stack *stack, enum stack_flaw flaw)
{
    stack->flaws |= flaw;
    add_marker(stack, flaw == FLAW_TRUNCATED ? MARKER_TRUNCATED : MARKER_UNKNOWN);
}

static void add_collector(struct ruby_stack *stack, enum raw_gc gc)
{
    if (gc == RAW_GC_MARKING || gc == RAW_GC_SWEEPING)
        add_marker(stack, gc == RAW_GC_MARKING ? MARKER_MARKING : MARKER_SWEEPING);
    if (gc != RAW_GC_NONE)
        add_marker(stack, MARKER_GC);
}

void ruby_stack_name(struct ruby_stack *stack, struct code_cache *cache,
                     const struct raw_sample *sample, bool in_jit_code)
{
    bool replaced = false;
    bool may_change = false;
    uint32_t first_caller = 0;

    stack->depth = stack->flaws = stack->lasting_callers = 0;
    stack->leaf_replaces_caller = false;
    code_cache_prepare(cache, sample);
    add_collector(stack, sample->gc);
    for (uint32_t i = 0; i < sample->depth; i++) {
        const struct raw_frame *raw = &sample->frames[i];
        const bool is_leaf = i == 0;
        const struct named_frame named =
            code_cache_name(cache, raw, (int64_t)sample->time_ns, !(is_leaf && in_jit_code));

        if (i == 1)
            first_caller = stack->depth;
        if (is_leaf)
            stack->leaf_replaces_caller = named.replaces_caller;
        else
            may_change |= named.may_change;
        if (named.is_torn && is_leaf)
            continue; // still being pushed, so the time is its caller's
        if (!named.frame)
            add_flaw(stack, flaw_of(raw->kind, &named));
        else if (!replaced)
            add_frame(stack, named.frame, (uint16_t)i);
        replaced = named.replaces_caller;
    }
    if (sample->depth > 1 && !stack->flaws && !may_change && !stack->leaf_replaces_caller)
        stack->lasting_callers = stack->depth - first_caller;
    if (stack->depth == 0 && !sample->omits_callers)
        add_marker(stack, MARKER_NATIVE);
}

void ruby_stack_add_callers(struct ruby_stack *stack, const struct frame *const *callers,
                            uint32_t count)
{
    if (!count)
        add_flaw(stack, FLAW_CODE_GONE);
    for (uint32_t i = stack->leaf_replaces_caller; i < count; i++)
        add_frame(stack, callers[i], UINT16_MAX);
}
