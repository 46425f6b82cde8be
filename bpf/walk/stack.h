// The walk up one Ruby stack, leaf first, a control frame a step.
//
// Control frames lie in one array at the top of the VM stack, and nearly all their environments in
// the value stack at its bottom. Both are copied in bulk through windows that only ever slide
// towards the root; an environment that escaped to the heap is read by itself.
#pragma once

#include "bpf/records.h"
#include "bpf/walk/thread.h"

#define WALK_WINDOW_SIZE    8192
#define WALK_MAX_FRAME_SIZE 128
#define WALK_MAX_SCOPES     64  // blocks nested in one method
#define WALK_ROOT_FRAMES    256 // kept at the root end of a stack that is cut
// Twice the frames kept, as not every control frame shows in a backtrace.
#define WALK_MAX_STEPS (2 * RAW_MAX_FRAMES)

struct walk_window {
    __u64 start;
    __u64 size;
    __u64 words[(WALK_WINDOW_SIZE + WALK_MAX_FRAME_SIZE) / sizeof(__u64)];
};

struct walk {
    struct walk_layout layout;
    __u64 values; // the bottom of the VM stack
    __u64 leaf;   // control frames: the first,
    __u64 next;   // the one to read,
    __u64 root;   // and the dummy at the end, which no backtrace shows
    __u64 steps;
    struct ruby_machine_stack machine_stack; // of no size unless it may hold frames' positions
    struct ruby_position position;           // of the frame that is being read
    struct walk_window frame_window;
    struct walk_window value_window;
    __u32 distances[RAW_MAX_FRAMES + 1]; // from the leaf to each raw frame's control frame
    struct raw_event event;              // a probe sends it and the sample in one piece
    struct raw_sample sample;
};

// False if the thread has no stack.
WALK_INLINE bool walk_begin(const struct memory *memory, struct walk *walk,
                            const struct walk_thread *thread)
{
    const __u64 *context = thread->context;

    walk->machine_stack.size = 0;
    if (walk->layout.context_machine_stack &&
        !memory_read(memory, thread->context_address + walk->layout.context_machine_stack,
                     &walk->machine_stack, sizeof(walk->machine_stack)))
        return false;
    walk->values = context[CONTEXT_STACK];
    walk->leaf = walk->next = context[CONTEXT_FRAME];
    walk->root =
        walk->values + context[CONTEXT_STACK_SIZE] * sizeof(__u64) - walk->layout.frame_size;
    walk->steps = 0;
    walk->frame_window.start = walk->frame_window.size = 0;
    walk->value_window.start = walk->leaf;
    walk->value_window.size = 0;
    walk->sample.depth = 0;
    return walk->values && walk->values < walk->leaf && walk->leaf <= walk->root;
}

WALK_INLINE void walk_window_fill(const struct memory *memory, struct walk_window *window,
                                  __u64 start, __u64 size)
{
    WALK_OPAQUE(size);
    if (size > WALK_WINDOW_SIZE)
        size = WALK_WINDOW_SIZE;
    window->start = start;
    window->size = memory_read(memory, start, window->words, size) ? size : 0;
}

// NULL unless the window holds all of it. `size` is at most WALK_MAX_FRAME_SIZE.
WALK_INLINE const __u64 *walk_window_at(const struct walk_window *window, __u64 address, __u64 size)
{
    __u64 offset = address - window->start;

    if (offset >= window->size || offset + size > window->size)
        return 0;
    WALK_OPAQUE(offset);
    return &window->words[(offset & (WALK_WINDOW_SIZE - 1)) / sizeof(__u64)];
}

WALK_INLINE const __u64 *walk_control_frame(const struct memory *memory, struct walk *walk)
{
    const __u64 *frame = walk_window_at(&walk->frame_window, walk->next, walk->layout.frame_size);

    if (frame)
        return frame;
    walk_window_fill(memory, &walk->frame_window, walk->next, walk->root - walk->next);
    return walk_window_at(&walk->frame_window, walk->next, walk->layout.frame_size);
}

WALK_INLINE void walk_slide_values(const struct memory *memory, struct walk *walk, __u64 ep)
{
    const __u64 end = ep + sizeof(__u64);

    if (ep < walk->values || end - sizeof(struct ruby_environment) >= walk->value_window.start)
        return;
    const __u64 start =
        end - walk->values > WALK_WINDOW_SIZE ? end - WALK_WINDOW_SIZE : walk->values;
    walk_window_fill(memory, &walk->value_window, start, end - start);
}

WALK_INLINE bool walk_environment(const struct memory *memory, const struct walk *walk, __u64 ep,
                                  struct ruby_environment *environment)
{
    const __u64 address = ep + sizeof(__u64) - sizeof(*environment);
    const __u64 *copy = walk_window_at(&walk->value_window, address, sizeof(*environment));

    if (!copy)
        return memory_read(memory, address, environment, sizeof(*environment));
    environment->holder = copy[0];
    environment->parent = copy[1];
    environment->flags = copy[2];
    return true;
}

WALK_INLINE __u64 walk_index(__u64 index)
{
    WALK_OPAQUE(index);
    return index <= RAW_MAX_FRAMES ? index : RAW_MAX_FRAMES;
}

WALK_INLINE struct raw_frame *walk_frame_at(struct walk *walk, __u64 index)
{
    return &walk->sample.frames[walk_index(index)];
}

WALK_INLINE struct raw_frame *walk_push(struct walk *walk, enum raw_frame_kind kind)
{
    if (walk->sample.depth <= RAW_MAX_FRAMES)
        walk->sample.depth++;
    struct raw_frame *frame = walk_frame_at(walk, walk->sample.depth - 1);
    *frame = (struct raw_frame){.kind = kind};
    return frame;
}

WALK_INLINE bool walk_skip_middle(struct walk *walk)
{
    const __u64 root_end = (__u64)WALK_ROOT_FRAMES * walk->layout.frame_size;

    if (walk->root - walk->next <= root_end ||
        (walk->sample.depth < RAW_MAX_FRAMES - WALK_ROOT_FRAMES &&
         walk->steps < WALK_MAX_STEPS - WALK_ROOT_FRAMES))
        return false;
    walk->next = walk->root - root_end;
    return true;
}

// A stack may outgrow the size that Ruby notes, by the part that it keeps in reserve.
WALK_INLINE bool walk_is_on_machine_stack(const struct ruby_machine_stack *stack, __u64 address)
{
    return stack->start - address < stack->size + stack->size / 2;
}

// Under YJIT, `jit_return` is an address of code, and the frame is up to date.
WALK_INLINE bool walk_position(const struct memory *memory, struct walk *walk, const __u64 *control)
{
    const __u64 jit_return = control[FRAME_JIT_RETURN];
    struct ruby_position *position = &walk->position;

    if (walk_is_on_machine_stack(&walk->machine_stack, jit_return))
        return memory_read(memory, jit_return - sizeof(__u64), &position->pc, sizeof(__u64)) &&
               memory_read(memory, position->pc, position, sizeof(*position));
    position->pc = control[FRAME_PC];
    position->iseq = jit_return == RUBY_ZJIT_C_FRAME ? 0 : control[FRAME_ISEQ];
    return true;
}

// Whether a backtrace shows a control frame of this type.
WALK_INLINE bool walk_is_shown(__u64 type, __u64 pc)
{
    if (type == RUBY_FRAME_TOP || type == RUBY_FRAME_DUMMY)
        return pc != 0;
    return type != RUBY_FRAME_IFUNC;
}

WALK_INLINE bool walk_is_coherent(__u64 type, __u64 iseq)
{
    if (type == RUBY_FRAME_CFUNC)
        return iseq == 0;
    return iseq != 0 && (type & 1) && type >= RUBY_FRAME_METHOD && type <= RUBY_FRAME_DUMMY;
}

// A block's method is that of the nearest enclosing method or `define_method` body. If that is too
// far out, as in a binding that has gained many variables, the frame goes without its class.
WALK_INLINE void walk_find_holder(const struct memory *memory, const struct walk *walk,
                                  struct ruby_environment *environment, struct raw_frame *frame)
{
    for (__u32 scopes = 0; scopes < WALK_MAX_SCOPES; scopes++) {
        if (environment->flags & (RUBY_ENV_LOCAL | RUBY_ENV_BMETHOD)) {
            frame->entry = environment->holder;
            frame->scopes = scopes;
            return;
        }
        const __u64 parent = environment->parent & ~3ULL;
        if (!walk_environment(memory, walk, parent, environment)) {
            frame->kind = walk_is_pointer(parent) ? RAW_FRAME_UNREADABLE : RAW_FRAME_TORN;
            return;
        }
    }
}

// Returns whether to go on. A new frame's `entry` is still the raw holder in its environment.
WALK_INLINE bool walk_next(const struct memory *memory, struct walk *walk)
{
    struct ruby_environment environment;

    if (walk->next >= walk->root)
        return false;
    walk->steps++;
    if (walk_skip_middle(walk)) {
        walk_push(walk, RAW_FRAME_GAP);
        return true;
    }
    const __u64 *control = walk_control_frame(memory, walk);
    if (!control) {
        walk_push(walk, RAW_FRAME_UNREADABLE);
        return false;
    }
    walk->next += walk->layout.frame_size;

    const __u64 ep = control[FRAME_ENVIRONMENT];
    walk_slide_values(memory, walk, ep);
    if (!walk_environment(memory, walk, ep, &environment)) {
        walk_push(walk, walk_is_pointer(ep) ? RAW_FRAME_UNREADABLE : RAW_FRAME_TORN);
        return true;
    }
    if (!walk_position(memory, walk, control)) {
        walk_push(walk, RAW_FRAME_TORN);
        return true;
    }
    const __u64 type = environment.flags & RUBY_FRAME_MASK;
    if (!walk_is_shown(type, walk->position.pc))
        return true;
    if (!walk_is_coherent(type, walk->position.iseq)) {
        walk_push(walk, RAW_FRAME_TORN);
        return true;
    }
    struct raw_frame *frame = walk_push(walk, RAW_FRAME_CODE);
    walk->distances[walk_index(walk->sample.depth - 1)] =
        walk->next - walk->layout.frame_size - walk->leaf;
    frame->iseq = walk->position.iseq;
    frame->pc = (__u32)walk->position.pc;
    walk_find_holder(memory, walk, &environment, frame);
    return true;
}

// Turns the frame's raw holder into its method entry, or 0 for code outside any method. An svar,
// which a regexp match puts there, dies with its frame, so this cannot wait for the daemon.
WALK_INLINE enum raw_frame_kind walk_unwrap_entry(const struct memory *memory,
                                                  const struct walk_layout *layout,
                                                  struct raw_frame *frame)
{
    struct ruby_object holder;

    for (__u32 wrappers = 0; wrappers < 2; wrappers++) {
        if (!frame->entry)
            return RAW_FRAME_CODE;
        if (!walk_object(memory, layout, frame->entry, &holder))
            return walk_is_pointer(frame->entry) ? RAW_FRAME_UNREADABLE : RAW_FRAME_TORN;
        if (walk_imemo(&holder) == RUBY_IMEMO_CREF)
            frame->entry = 0;
        if (walk_imemo(&holder) != RUBY_IMEMO_SVAR)
            return RAW_FRAME_CODE;
        frame->entry = holder.words[SVAR_WRAPPED];
    }
    return RAW_FRAME_TORN;
}
