#include "extension/stacks.h"

#include <stddef.h>

#include "bpf/walk/identity.h"

// Enough to find the line that called a C method.
#define SHALLOW_FRAMES 8
#define GAP_PC         1 // which no frame has

void stacks_start(struct stacks *stacks, struct call_file *file)
{
    stacks->walk.layout = file->welcome.layout;
    stacks->is_shallow = file->welcome.wants_steps;
    stacks->numbers.file = file;
    stacks->numbers.layout = &stacks->walk.layout;
    tree_start(&stacks->tree, file);
}

static __u64 root_of(const struct stacks *stacks, const __u64 *fiber)
{
    return fiber[CONTEXT_STACK] + fiber[CONTEXT_STACK_SIZE] * sizeof(__u64) -
           stacks->walk.layout.frame_size;
}

__u64 stacks_depth(const struct stacks *stacks, const struct ruby_trace *trace)
{
    const __u64 root = root_of(stacks, trace->fiber);
    const __u64 leaf = (__u64)trace->frame;

    return trace->fiber[CONTEXT_STACK] && leaf > trace->fiber[CONTEXT_STACK] && leaf < root
               ? (__u32)(root - leaf) / stacks->walk.layout.frame_size
               : 0;
}

const __u64 *stacks_frame(const struct stacks *stacks, const struct ruby_trace *trace, __u64 depth)
{
    return walk_words(root_of(stacks, trace->fiber) - depth * stacks->walk.layout.frame_size);
}

// Returns the frame's type.
WALK_INLINE __u32 read_frame(const struct stacks *stacks, const __u64 *control,
                             struct raw_frame *frame)
{
    const __u64 *ep = walk_words(control[FRAME_ENVIRONMENT]);
    struct ruby_environment environment = {ep[-2], ep[-1], ep[0]};
    const __u32 type = environment.flags & RUBY_FRAME_MASK;

    *frame = (struct raw_frame){.iseq = control[FRAME_ISEQ]};
    if (type != RUBY_FRAME_IFUNC)
        walk_find_holder(NULL, &stacks->walk, &environment, frame);
    return type;
}

// Before Ruby 3.1, a method from `define_method` returns after its frame has gone. That event names
// the method. So may any other, if another hook has asked.
bool stacks_has_frame(const struct stacks *stacks, const struct ruby_trace *trace)
{
    struct raw_frame frame;

    if (trace->event & (RUBY_EVENT_C_CALL | RUBY_EVENT_C_RETURN) || !stacks_depth(stacks, trace))
        return false;
    if (trace->event == RUBY_EVENT_CALL || !trace->id)
        return true;
    if (read_frame(stacks, trace->frame, &frame) != RUBY_FRAME_METHOD ||
        walk_unwrap_entry(NULL, &stacks->walk.layout, &frame) != RAW_FRAME_CODE || !frame.entry)
        return false;

    const __u64 *entry = walk_words(frame.entry);
    return entry[ENTRY_OWNER] == trace->owner &&
           walk_words(entry[ENTRY_DEFINITION])[DEFINITION_ORIGINAL_ID] == trace->id;
}

// Only the daemon follows these words to a name, since a wrong guess there cannot crash anything.
static __u64 add_subject(const struct stacks *stacks, __u64 subjects, const __u64 *control,
                         enum raw_role role)
{
    __u64 action = 0;

    if (role == RAW_ROLE_NONE || stacks->is_shallow)
        return subjects;
    __u64 subject = entry_subject(NULL, (__u64)control, role, &action);
    // Any class may have a `perform`, and call it on millions of objects. Apps are as many as
    // requests. Of the rest, only the role matters.
    if (role == RAW_ROLE_RACK_SERVER || role == RAW_ROLE_RESQUE_JOB || entry_role_is_route(role))
        subject = 0;
    else if (entry_role_counts_in_leaf(role))
        subject = walk_is_pointer(subject) ? walk_words(subject)[OBJECT_CLASS] : 0;
    return identity_mix(identity_mix(subjects + role, subject), action);
}

// A route is named by the block that its framework calls.
static __u64 add_route(const struct known_frame *caller, const struct raw_frame *frame,
                       const struct seen_code *code)
{
    return caller->calls_route && frame->iseq ? identity_mix(caller->subjects, code->number)
                                              : caller->subjects;
}

static void add_caller(struct stacks *stacks, const __u64 *control, struct known_frame *known)
{
    struct raw_frame frame;
    const __u32 type = read_frame(stacks, control, &frame);
    const struct known_frame *caller = known - 1;

    *known = (struct known_frame){control[FRAME_PC], frame.entry,        caller->subjects, type,
                                  caller->node,      caller->calls_route};
    if (!walk_is_shown(type, known->pc))
        return;
    if (!walk_is_coherent(type, frame.iseq))
        frame.kind = RAW_FRAME_TORN;

    const struct seen_code *code = numbers_of_code(&stacks->numbers, &frame);
    known->subjects = add_subject(stacks, add_route(caller, &frame, code), control, code->role);
    known->calls_route = !stacks->is_shallow &&
                         (entry_role_is_route(code->role) || (caller->calls_route && !frame.iseq));
    known->node = tree_caller(&stacks->tree, caller->node, code->number,
                              code->start ? (__u32)known->pc - code->start : 0);
}

// How many of `count` frames, from `control` towards the leaf, are still the `known` ones.
//
// Program counters do not tell all: C methods have none, and methods may share their code. But a
// method's frame is new only after an event, which has seen to its callers. So with
// `is_in_place`, the rest is compared only up to the innermost method that has stayed.
static __u32 count_unchanged(const struct stacks *stacks, const struct known_frame *known,
                             const __u64 *control, __u32 count, bool is_in_place)
{
    const size_t words = stacks->walk.layout.frame_size / sizeof(__u64);
    __u32 unchanged = 0;

    for (; unchanged < count && known[unchanged].pc == control[FRAME_PC]; unchanged++)
        control -= words;
    for (__u32 i = unchanged; i-- > 0;) {
        struct raw_frame frame;

        control += words;
        if (known[i].type != read_frame(stacks, control, &frame) || known[i].holder != frame.entry)
            unchanged = i;
        else if (is_in_place && known[i].type == RUBY_FRAME_METHOD)
            break;
    }
    return unchanged;
}

// Makes `count` frames, from the one at `first` towards the leaf, the stack's next after `depth`.
static __u32 follow(struct stacks *stacks, const struct ruby_trace *trace,
                    struct known_stack *stack, __u32 depth, __u32 first, __u32 count)
{
    const size_t words = stacks->walk.layout.frame_size / sizeof(__u64);
    const __u64 *control = stacks_frame(stacks, trace, first);
    const __u32 end = depth + count;
    // Where frames are left out, the others move from one event to the next.
    const bool is_in_place = first == depth + 1 && !stacks->is_shallow;
    const __u32 unchanged =
        count_unchanged(stacks, &stack->frames[depth + 1], control,
                        (stack->depth < end ? stack->depth : end) - depth, is_in_place);

    depth += unchanged;
    control -= unchanged * words;
    // Ruby turns an overflow of the machine's stack into an exception, which may leave from here.
    // So the stack never claims more frames than are whole.
    for (; depth < end; depth++, control -= words) {
        stack->depth = depth;
        add_caller(stacks, control, &stack->frames[depth + 1]);
        stack->depth = depth + 1;
    }
    return end;
}

static __u32 follow_gap(struct stacks *stacks, struct known_stack *stack, __u32 depth)
{
    const struct known_frame *caller = &stack->frames[depth];

    if (stack->depth <= depth || caller[1].pc != GAP_PC) {
        stack->depth = depth;
        stack->frames[depth + 1] = (struct known_frame){
            .pc = GAP_PC,
            .subjects = caller->subjects,
            .node = tree_caller(&stacks->tree, caller->node, CODE_TRUNCATED, 0),
        };
        stack->depth = depth + 1;
    }
    return depth + 1;
}

// The innermost of the outermost `count` frames.
static const struct known_frame *find_caller(struct stacks *stacks, const struct ruby_trace *trace,
                                             __u32 count)
{
    const __u64 hash = identity_mix(1, (__u64)trace->fiber);
    struct known_stack *stack = &stacks->known[(hash >> 32) % STACKS_FIBERS];
    const __u32 most = stacks->is_shallow ? SHALLOW_FRAMES : RAW_MAX_FRAMES - 1;
    __u32 kept = count < most ? count : most;
    __u32 depth = 0;

    if (stack->fiber != trace->fiber || stack->era != stacks->numbers.era) {
        stack->depth = 0;
        stack->fiber = trace->fiber;
        stack->era = stacks->numbers.era;
    }
    if (kept < count && !stacks->is_shallow) {
        depth = follow(stacks, trace, stack, 0, 1, WALK_ROOT_FRAMES);
        depth = follow_gap(stacks, stack, depth);
        kept -= WALK_ROOT_FRAMES;
    }
    // What lay deeper is dropped, since a job's frame may come again with another job.
    stack->depth = follow(stacks, trace, stack, depth, count - kept + 1, kept);
    return &stack->frames[stack->depth];
}

__u32 stacks_node(struct stacks *stacks, const struct ruby_trace *trace, bool has_frame)
{
    struct numbers *numbers = &stacks->numbers;

    numbers_update_eras(numbers);

    const struct known_frame *caller =
        find_caller(stacks, trace, stacks_depth(stacks, trace) - has_frame);
    if (!has_frame) {
        const struct call_method method = {trace->owner, trace->id, trace->called_id};

        return tree_callee(&stacks->tree, caller->node, numbers_of_c_method(numbers, &method), 0,
                           numbers_of_context(numbers, trace->fiber, caller->subjects, true));
    }

    struct raw_frame frame;
    read_frame(stacks, trace->frame, &frame);

    const struct seen_code *code = numbers_of_code(numbers, &frame);
    // As in a sample, not every role counts in the innermost frame.
    const __u64 subjects =
        add_subject(stacks, add_route(caller, &frame, code), trace->frame,
                    entry_role_counts_in_leaf(code->role) ? code->role : RAW_ROLE_NONE);
    return tree_callee(&stacks->tree, caller->node, code->number,
                       code->start ? (__u32)trace->frame[FRAME_PC] - code->start : 0,
                       numbers_of_context(numbers, trace->fiber, subjects, false));
}
