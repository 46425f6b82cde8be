// Collects a walk's frames that have a role, and adds their entry points to its sample.
//
// `frames` holds the outermost few: 16 bits each, an index plus one.
#pragma once

#include "bpf/walk/memo.h"
#include "bpf/walk/stack.h"

WALK_INLINE enum raw_role entry_frame_role(const struct raw_frame *frame)
{
    return frame->identity >> IDENTITY_ROLE_SHIFT & IDENTITY_ROLE_MASK;
}

// Frames must come leaf first.
WALK_INLINE void entry_frames_add(__u64 *frames, struct walk *walk, __u64 index)
{
    if (walk_frame_at(walk, index)->kind == RAW_FRAME_CODE)
        *frames = *frames << 16 | (index + 1);
}

// Adds the next entry point, from the outermost on, and sets `*key` to that of its class. Returns
// whether a further one could matter.
WALK_INLINE bool entry_frames_take(const struct memory *memory, __u64 *frames, struct walk *walk,
                                   const struct memo_stamps *stamps, __u64 *key)
{
    struct ruby_object klass;

    if (!*frames)
        return false;
    const __u64 index = walk_index((*frames & 0xffff) - 1);
    const enum raw_role role = entry_frame_role(&walk->sample.frames[index]);

    *frames >>= 16;
    // A JIT may hold the leaf's variables in registers, and leave older values on the stack.
    if (index == 0 && role != RAW_ROLE_PERFORM)
        return false;
    if (!entry_read(memory, &walk->layout, walk->leaf + walk->distances[index], role, &klass,
                    &walk->sample))
        return true;
    *key = memo_class_key(stamps, &walk->layout, &klass);
    __u64 slot = walk->sample.entry_point_count++;
    WALK_OPAQUE(slot);
    walk->sample.entry_points[slot % RAW_MAX_ENTRY_POINTS] =
        (struct raw_entry_point){.klass = klass.address, .key = *key, .role = role};
    return role != RAW_ROLE_ACTION && role != RAW_ROLE_ACTIVE_JOB;
}
