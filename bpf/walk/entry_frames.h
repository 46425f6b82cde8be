// Collects a walk's frames that have a role, and adds their entry points to its sample.
//
// `frames` holds the outermost few: 16 bits each, an index plus one.
#pragma once

#include "bpf/walk/entry_class.h"
#include "bpf/walk/memo.h"
#include "bpf/walk/stack.h"

WALK_INLINE enum raw_role entry_frame_role(const struct raw_frame *frame)
{
    return frame->identity >> IDENTITY_ROLE_SHIFT & IDENTITY_ROLE_MASK;
}

// Frames must come leaf first.
WALK_INLINE void entry_frames_add(__u64 *frames, struct walk *walk, __u64 index)
{
    const struct raw_frame *frame = walk_frame_at(walk, index);

    if (frame->kind == RAW_FRAME_CODE && entry_frame_role(frame) != RAW_ROLE_UNREADABLE)
        *frames = *frames << 16 | (index + 1);
}

// Stands for an object that was in use, until the collector may have freed it. 0 if that could
// happen within the era.
WALK_INLINE __u64 entry_subject_key(const struct memo_stamps *stamps, __u64 subject)
{
    return stamps->writable ? subject ^ memo_era(stamps, false) : 0;
}

WALK_INLINE struct raw_entry_point *entry_point_at(struct raw_sample *sample, __u64 index)
{
    WALK_OPAQUE(index);
    return &sample->entry_points[index % RAW_MAX_ENTRY_POINTS];
}

// Adds the next entry point, from the outermost on. Returns whether a further one could matter.
WALK_INLINE bool entry_frames_take(const struct memory *memory, __u64 *frames, struct walk *walk,
                                   const struct memo_stamps *stamps)
{
    struct raw_sample *sample = &walk->sample;
    struct ruby_object object;

    if (!*frames)
        return false;
    const __u64 index = walk_index((*frames & 0xffff) - 1);
    const enum raw_role role = entry_frame_role(&sample->frames[index]);

    *frames >>= 16;
    // A JIT may hold the leaf's variables in registers, and leave older values on the stack.
    if (index == 0 && role != RAW_ROLE_PERFORM)
        return false;
    const __u64 subject =
        entry_subject(memory, walk->leaf + walk->distances[index], role, &sample->action_name);
    const enum entry_found found =
        role != RAW_ROLE_ACTION || entry_read_action(memory, &walk->layout, sample->action_name,
                                                     &object, &sample->action)
            ? entry_read_class(memory, &walk->layout, subject, role, &object)
            : ENTRY_UNREADABLE;
    if (found == ENTRY_NONE)
        return true;

    *entry_point_at(sample, sample->entry_point_count++) = (struct raw_entry_point){
        .address = found == ENTRY_FOUND ? object.address : subject,
        .key = found == ENTRY_FOUND ? memo_class_key(stamps, &walk->layout, &object)
                                    : entry_subject_key(stamps, subject),
        .role = role,
        .is_unread = found != ENTRY_FOUND,
    };
    return role != RAW_ROLE_ACTION && role != RAW_ROLE_ACTIVE_JOB;
}
