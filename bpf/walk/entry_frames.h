// Collects a walk's frames that have a role, and adds their entry points to its sample.
//
// Of actions and jobs the outermost counts. Of Rack apps it is the innermost, to which the others
// only passed the request on. So a sample has no entry point for a server or an app that is around
// an app or a Rails action, though its frames have their roles.
#pragma once

#include "bpf/walk/entry_class.h"
#include "bpf/walk/entry_route.h"
#include "bpf/walk/memo.h"
#include "bpf/walk/stack.h"

// Starts zeroed. Each frame is given as its index plus one.
struct entry_frames {
    __u64 outermost;   // the last four that were added, 16 bits each
    __u16 route;       // the innermost
    __u16 route_role;  // enum raw_role
    __u16 has_handler; // an action or an app has been added
    __u16 has_server;
};

WALK_INLINE enum raw_role entry_frame_role(const struct raw_frame *frame)
{
    return frame->identity >> IDENTITY_ROLE_SHIFT & IDENTITY_ROLE_MASK;
}

// Frames must come leaf first.
WALK_INLINE void entry_frames_add(struct entry_frames *frames, struct walk *walk, __u64 index)
{
    const struct raw_frame *frame = walk_frame_at(walk, index);
    const enum raw_role role = entry_frame_role(frame);

    if (frame->kind != RAW_FRAME_CODE || role == RAW_ROLE_UNREADABLE)
        return;
    if (entry_role_is_route(role)) {
        if (!frames->has_handler && !frames->route) {
            frames->route = index + 1;
            frames->route_role = role;
        }
        return;
    }
    if ((entry_role_is_rack(role) && frames->has_handler) ||
        (role == RAW_ROLE_RACK_SERVER && frames->has_server) ||
        (role == RAW_ROLE_DELEGATOR && frames->route_role != RAW_ROLE_GRAPE_ROUTE))
        return;
    if (role == RAW_ROLE_RACK_SERVER)
        frames->has_server = true;
    else if (entry_role_is_rack(role) || role == RAW_ROLE_ACTION)
        frames->has_handler = true;
    frames->outermost = frames->outermost << 16 | (index + 1);
}

// Comes before the entry points are taken, since an action around the route has the same room.
WALK_INLINE void entry_frames_take_route(const struct memory *memory,
                                         const struct entry_frames *frames, struct walk *walk)
{
    if (frames->route)
        entry_route_read(memory, walk, frames->route - 1, frames->route_role);
}

WALK_INLINE __u64 entry_frames_pop(struct entry_frames *frames)
{
    const __u64 index = walk_index((frames->outermost & 0xffff) - 1);

    frames->outermost >>= 16;
    return index;
}

// Whether the next frame is the `perform` that Resque's own, at `index`, calls: itself or, within
// hooks, from one of its blocks.
WALK_INLINE bool entry_frames_next_is_resque_job(const struct entry_frames *frames,
                                                 struct walk *walk, __u64 index)
{
    const __u64 caller = frames->outermost & 0xffff;

    return caller && entry_frame_role(walk_frame_at(walk, caller - 1)) == RAW_ROLE_PERFORM &&
           walk_frame_at(walk, caller)->entry == walk_frame_at(walk, index)->entry;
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
WALK_INLINE bool entry_frames_take(const struct memory *memory, struct entry_frames *frames,
                                   struct walk *walk, const struct memo_stamps *stamps)
{
    struct raw_sample *sample = &walk->sample;
    struct ruby_object object;

    if (!frames->outermost)
        return false;
    __u64 index = entry_frames_pop(frames);
    const enum raw_role role = entry_frame_role(&sample->frames[index]);

    if (index == 0 && !entry_role_counts_in_leaf(role))
        return false;
    if (entry_role_is_rack(role) && !frames->route)
        entry_route_clear(sample);
    if (role == RAW_ROLE_RACK_SERVER) {
        *entry_point_at(sample, sample->entry_point_count++) =
            (struct raw_entry_point){.role = role};
        return true;
    }
    if (role == RAW_ROLE_RESQUE_JOB) {
        if (!entry_frames_next_is_resque_job(frames, walk, index))
            return true;
        index = entry_frames_pop(frames);
    }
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
    return role != RAW_ROLE_ACTION && role != RAW_ROLE_ACTIVE_JOB && role != RAW_ROLE_RACK_APP;
}
