// Copies what names a route into a sample, while the route's block is on the stack.
//
// Sinatra makes a method of the block, and names it by the verb and the pattern. `action_name` is
// then that name as a static symbol, and `action` is empty. Grape and Roda leave only the block's
// place: `action` is the end of its path, and `action_name` the word with its first line.
#pragma once

#include "bpf/walk/entry_point.h"
#include "bpf/walk/stack.h"

WALK_INLINE void entry_route_clear(struct raw_sample *sample)
{
    sample->action_name = 0;
    sample->action.length = 0;
}

// The Ruby code that the frame at `index` calls, itself or through one C method; or NULL.
WALK_INLINE const struct raw_frame *entry_route_callee(struct walk *walk, __u64 index)
{
    if (index == 0)
        return 0;
    const struct raw_frame *frame = walk_frame_at(walk, index - 1);
    if (frame->kind == RAW_FRAME_CODE && !frame->iseq && index > 1)
        frame = walk_frame_at(walk, index - 2);
    return frame->kind == RAW_FRAME_CODE && frame->iseq ? frame : 0;
}

WALK_INLINE void entry_route_read_pattern(const struct memory *memory, struct walk *walk,
                                          const struct raw_frame *block)
{
    struct ruby_object entry;

    if (walk_object(memory, &walk->layout, block->entry, &entry) &&
        walk_imemo(&entry) == RUBY_IMEMO_ENTRY)
        walk->sample.action_name =
            entry.words[ENTRY_CALLED_ID] << RUBY_SYMBOL_TAG_BITS | RUBY_SYMBOL_TAG;
}

WALK_INLINE void entry_route_read_place(const struct memory *memory, struct walk *walk,
                                        const struct raw_frame *block)
{
    struct raw_text *text = &walk->sample.action;
    struct ruby_object object;
    struct ruby_bytes path;
    __u64 body[BODY_WORDS];

    // Roda calls methods of its own from the same frame, before and after the block.
    if (!walk_object(memory, &walk->layout, block->iseq, &object) ||
        !memory_read(memory, object.words[ISEQ_BODY], body, sizeof(body)) ||
        (__u32)body[BODY_TYPE_AND_SIZE] != ISEQ_BLOCK ||
        !walk_path(memory, &walk->layout, body[BODY_PATH], &object) ||
        !walk_string(&walk->layout, &object, &path))
        return;
    __u64 size = path.length;
    WALK_OPAQUE(size);
    if (size > sizeof(text->bytes))
        size = sizeof(text->bytes);
    if (!size || !memory_read(memory, path.address + path.length - size, text->bytes, size))
        return;
    text->length = size;
    text->encoding = (object.words[0] >> RUBY_ENCODING_SHIFT) & RUBY_ENCODING_MASK;
    walk->sample.action_name = body[BODY_FIRST_LINE];
}

// The frame at `index` has that role, which is a route's.
WALK_INLINE void entry_route_read(const struct memory *memory, struct walk *walk, __u64 index,
                                  enum raw_role role)
{
    const struct raw_frame *block = entry_route_callee(walk, index);

    entry_route_clear(&walk->sample);
    if (block && role == RAW_ROLE_SINATRA_ROUTE)
        entry_route_read_pattern(memory, walk, block);
    else if (block)
        entry_route_read_place(memory, walk, block);
}
