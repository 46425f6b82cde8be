// Keeps a fiber's levels in step with its control frames, without a walk (requests.bpf.c).
#pragma once

#include "bpf/request_look.h"

#define DOUBT_WAKE_NS 5000000000ULL
#define NARROW_MARGIN 3 // frames

static __always_inline struct registration *look_registration(const struct look *look)
{
    const __u32 pid = look->key.pid;

    return bpf_map_lookup_elem(&registrations, &pid);
}

// Whether to wake the daemon for a level that made no call. It may want to start a faster timer.
static __always_inline bool doubt_is_news(const struct look *look)
{
    struct registration *registration = look->sees_calls ? look_registration(look) : NULL;

    if (!registration || look->now_ns - registration->doubted_ns < DOUBT_WAKE_NS)
        return false;
    registration->doubted_ns = look->now_ns;
    return true;
}

static __always_inline __u64 look_leaf(const struct look *look)
{
    return look->thread.context[CONTEXT_FRAME];
}

static __always_inline __u64 look_root(const struct look *look)
{
    const __u64 *context = look->thread.context;

    return context[CONTEXT_STACK] + context[CONTEXT_STACK_SIZE] * sizeof(__u64) -
           look->layout.frame_size;
}

static __always_inline bool look_has_stack(const struct look *look)
{
    const __u64 values = look->thread.context[CONTEXT_STACK];

    return values && values < look_leaf(look) && look_leaf(look) <= look_root(look);
}

static __always_inline struct request_level *level_at(struct request_fiber *fiber, __u64 index)
{
    WALK_OPAQUE(index);
    return &fiber->levels[index % REQUEST_MAX_LEVELS];
}

// Of the `bytes` that are left, as many as a chunk takes.
static __always_inline __u64 chunk_size(const struct look *look, __u64 bytes)
{
    const __u64 most = (__u64)CHUNK_FRAMES * look->layout.frame_size;

    return bytes < most ? bytes : most;
}

static __always_inline bool chunk_read(struct look *look, __u64 address, __u64 size)
{
    WALK_OPAQUE(size);
    return size <= CHUNK_BYTES && memory_read(NULL, address, look->chunk, size);
}

static __always_inline const __u64 *chunk_frame(const struct look *look, __u64 offset)
{
    WALK_OPAQUE(offset);
    return &look->chunk[offset % CHUNK_BYTES / sizeof(__u64)];
}

static __always_inline __u64 frame_hash(__u64 hash, const __u64 *control)
{
    return identity_mix(identity_mix(hash, control[FRAME_ISEQ]), control[FRAME_PC]);
}

// Returns an enum raw_role.
__noinline int level_role_of(__u32 slot, __u64 iseq)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    __u64 words[ISEQ_BODY + 1];

    if (!look || !memory_read(NULL, iseq, words, sizeof(words)))
        return RAW_ROLE_UNREADABLE;
    if ((words[0] & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ)
        return RAW_ROLE_NONE;
    return memory_read(NULL, words[ISEQ_BODY], look->body, sizeof(look->body))
               ? entry_role_of(NULL, &look->layout, look->body)
               : RAW_ROLE_UNREADABLE;
}

// The Ruby code that a route's frame calls, itself or through one C method; 0 if there is none yet.
// What lies beyond the leaf is left from earlier calls, most likely of a route too.
static __always_inline __u64 route_callee(const struct look *look, __u64 frame)
{
    __u64 iseq = 0;

    for (__u32 hop = 0; hop < 2 && !iseq && frame > look_leaf(look); hop++) {
        frame -= look->layout.frame_size;
        if (!memory_read(NULL, frame + FRAME_ISEQ * sizeof(iseq), &iseq, sizeof(iseq)))
            return 0;
    }
    return iseq;
}

// What tells a level from an earlier one in the same place. A route is named by the code that its
// frame calls, so each such call is a new level.
static __always_inline __u64 level_subject(const struct look *look,
                                           const struct request_level *level)
{
    __u64 action = 0;

    return entry_role_is_route(level->role)
               ? route_callee(look, level->frame)
               : entry_subject(NULL, level->frame, level->role, &action);
}

// For a frame of the chunk that is not known to have no role. Returns whether to look further.
__noinline int level_consider(__u32 slot, __u64 offset)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look)
        return false;
    const __u64 *control = chunk_frame(look, offset);
    const enum raw_role role = level_role_of(slot, control[FRAME_ISEQ]);
    const __u64 frame = look->cursor + offset;

    if (role == RAW_ROLE_NONE || role == RAW_ROLE_DELEGATOR ||
        (role == RAW_ROLE_RACK_SERVER && look->ignores_servers)) {
        const __u64 hash = frame_hash(look->salt, control);
        __u64 *hint = hint_of(hash);
        if (hint)
            *hint = hash;
        return true;
    }
    if (role == RAW_ROLE_UNREADABLE ||
        (frame == look_leaf(look) && !entry_role_counts_in_leaf(role)) ||
        (entry_role_is_route(role) && !route_callee(look, frame)))
        return true;
    bpf_map_update_elem(&request_fibers, &look->key, &look->new_fiber, BPF_NOEXIST);

    struct request_fiber *fiber = look_fiber(look);
    if (!fiber) {
        count_loss();
        return false;
    }
    // A config.ru may have any number of these.
    if (role == RAW_ROLE_RACK_SERVER && fiber->count &&
        level_at(fiber, fiber->count - 1)->role == role)
        return true;

    struct request_level *level = level_at(fiber, fiber->count++);
    level->frame = frame;
    level->iseq = control[FRAME_ISEQ];
    level->self = control[FRAME_SELF];
    level->first_ns = look->now_ns;
    level->role = role;
    level->subject = level_subject(look, level);
    if (level->subject == level->self || !walk_is_pointer(level->subject))
        level->subject = 0;
    return fiber->count < REQUEST_MAX_LEVELS;
}

// From the cursor towards the leaf. Returns whether to look further.
__noinline int levels_scan_chunk(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look || look->cursor <= look_leaf(look))
        return false;
    __u64 offset = chunk_size(look, look->cursor - look_leaf(look));

    look->cursor -= offset;
    if (!chunk_read(look, look->cursor, offset))
        return false;
    for (__u32 i = 0; i < CHUNK_FRAMES && offset >= look->layout.frame_size; i++) {
        offset -= look->layout.frame_size;

        const __u64 *control = chunk_frame(look, offset);
        if (!control[FRAME_ISEQ])
            continue;
        const __u64 hash = frame_hash(look->salt, control);
        const __u64 *hint = hint_of(hash);
        if (hint && *hint != hash && !level_consider(slot, offset))
            return false;
    }
    return true;
}

// A frame that cannot be read is taken to be still there.
static __always_inline bool level_lasts(const struct look *look, const struct request_level *level)
{
    __u64 control[FRAME_SELF + 1];

    if (level->frame < look_leaf(look))
        return false;
    if (!memory_read(NULL, level->frame, control, sizeof(control)))
        return true;
    if (control[FRAME_ISEQ] != level->iseq || control[FRAME_SELF] != level->self)
        return false;
    if (!level->subject || level->frame == look_leaf(look))
        return true;

    const __u64 subject = level_subject(look, level);
    return !subject || subject == level->subject;
}

// Ends the levels from `first` on, which were last seen at `seen_ns`.
__noinline int levels_end_from(__u32 slot, __u32 first, __u64 seen_ns)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_fiber *fiber = look ? look_fiber(look) : NULL;

    if (!fiber || first >= fiber->count)
        return 0;
    struct request_event *event = event_start(look, fiber, REQUEST_END, look->change_ns);
    const bool wakes = !(fiber->sure_levels >> (fiber->count - 1) & 1) && doubt_is_news(look);

    event->from_level = first;
    event->to_level = fiber->count;
    event->sure_levels = fiber->sure_levels;
#pragma unroll
    for (__u32 i = 0; i < REQUEST_MAX_LEVELS; i++) {
        const __u64 seen_us = (seen_ns - fiber->levels[i].first_ns) / 1000;
        event->end.seen_us[i] = seen_us >> 16 ? 0xffff : seen_us;
    }
    fiber->count = fiber->announced = first;
    fiber->sure_levels &= (1U << first) - 1;
    fiber->is_decided = false;
    if (!first)
        bpf_map_delete_elem(&request_fibers, &look->key);
    return event_send(slot, wakes);
}

// Ends the levels whose frames are gone, and sets the cursor to where new ones could be; to 0 if
// none could matter.
__noinline int levels_check(__u32 slot, __u64 seen_ns)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look)
        return 0;
    struct request_fiber *fiber = look_fiber(look);
    const bool has_stack = look_has_stack(look);
    __u32 kept = 0;

    look->cursor = has_stack ? look_root(look) : 0;
    if (!fiber) {
        if (look->cursor - look_leaf(look) < look->least_depth)
            look->cursor = 0;
        return 0;
    }
    if (has_stack && fiber->values == look->thread.context[CONTEXT_STACK]) {
        for (; kept < REQUEST_MAX_LEVELS && kept < fiber->count &&
               level_lasts(look, level_at(fiber, kept));
             kept++)
            look->cursor = level_at(fiber, kept)->frame;
    }
    if (kept < fiber->count)
        levels_end_from(slot, kept, seen_ns);
    else if (fiber->is_decided || kept == REQUEST_MAX_LEVELS)
        look->cursor = 0;
    return 0;
}

// How many of the walk's entry points are at this control frame or nearer the root.
__noinline int levels_points_up_to(__u32 slot, __u64 frame)
{
    const struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &slot);
    __u32 points = 0;

    while (unwinder && points < RAW_MAX_ENTRY_POINTS &&
           points < unwinder->walk.sample.entry_point_count &&
           unwinder->entry_addresses[points] >= frame)
        points++;
    return points;
}

// A controller or a job is named by its levels' own frames, so the next walk can leave out the
// rest. Returns how many steps it should take.
__noinline int levels_narrow_walk(__u32 slot)
{
    const struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &slot);
    struct request_fiber *fiber = look ? look_fiber(look) : NULL;

    if (!fiber || !unwinder || !look->layout.frame_size)
        return WALK_MAX_STEPS;
    const enum raw_role role = fiber->levels[0].role;
    const struct request_level *last = level_at(fiber, fiber->count - 1);

    if (entry_role_is_rack(role) || entry_role_is_route(role) || entry_role_is_route(last->role) ||
        last->frame == look_leaf(look))
        return WALK_MAX_STEPS;
    // The walk takes no entry point from its first frame, and may not show the next few.
    const __u64 margin = (__u64)NARROW_MARGIN * look->layout.frame_size;
    unwinder->first_frame =
        last->frame - look_leaf(look) > margin ? last->frame - margin : look_leaf(look);
    return (fiber->levels[0].frame - unwinder->first_frame) / look->layout.frame_size + 1;
}

// Sends the new levels with the walk that was just taken.
__noinline int levels_announce(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &slot);
    struct request_fiber *fiber = look ? look_fiber(look) : NULL;

    if (!fiber || !unwinder)
        return 0;
    struct request_event *event = event_start(look, fiber, REQUEST_BEGIN, look->change_ns);
    const __u32 all_points = unwinder->walk.sample.entry_point_count;
    const __u64 fork_leaf = look->is_first && look->fork_site.context == look->key.context
                                ? look->fork_site.leaf
                                : ~0ULL;

    for (__u32 i = 0; i < REQUEST_MAX_LEVELS && i < fiber->count; i++) {
        event->begin.points[i] = levels_points_up_to(slot, fiber->levels[i].frame);
        event->begin.roles[i] = fiber->levels[i].role;
        event->begin.inherited += fiber->levels[i].frame > fork_leaf;
        if (i >= fiber->announced && event->begin.points[i] == all_points &&
            unwinder->last_entry_decides) {
            fiber->count = i + 1;
            fiber->is_decided = true;
            break;
        }
    }
    event->from_level = fiber->announced;
    event->to_level = fiber->announced = fiber->count;
    event->begin.values = fiber->values = look->thread.context[CONTEXT_STACK];
    event->is_first_look = look->is_first;
    fiber->tid = look->tid;

    struct registration *registration = look_registration(look);
    if (registration && all_points && !registration->serves_requests) {
        registration->serves_requests = true;
        unwinder->news |= NEWS_URGENT; // so that calls are watched from the next request on
    }
    const __u32 depth = look_root(look) - fiber->levels[0].frame;
    if (registration && !(look->ignores_servers && fiber->levels[0].role == RAW_ROLE_RACK_SERVER) &&
        (!registration->least_depth || depth < registration->least_depth))
        registration->least_depth = depth;
    return event_send_with_walk(slot);
}

// Returns whether there are levels that the daemon has yet to hear of.
__noinline int levels_update(__u32 slot, __u64 seen_ns)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look)
        return false;
    levels_check(slot, seen_ns);
    if (!look->cursor)
        return false;
    for (__u32 i = 0; i < MAX_CHUNKS && levels_scan_chunk(slot); i++)
        continue;

    const struct request_fiber *fiber = look_fiber(look);
    return fiber && fiber->count > fiber->announced;
}

// From the cursor towards the root. Returns whether there is more.
__noinline int stack_hash_chunk(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look || look->cursor >= look_root(look))
        return false;
    const __u64 size = chunk_size(look, look_root(look) - look->cursor);
    __u64 hash = look->hash;

    if (!chunk_read(look, look->cursor, size))
        return false;
    for (__u64 i = 0, offset = 0; i < CHUNK_FRAMES && offset < size;
         i++, offset += look->layout.frame_size)
        hash = frame_hash(hash, chunk_frame(look, offset));
    look->hash = hash;
    look->cursor += size;
    return true;
}

// Sets the look's hash to stand for its stack. A C method's control frame does not say which it is,
// so the leaf's method entry is added.
__noinline int stack_hash(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    __u64 word = 0;

    if (!look)
        return 0;
    look->cursor = look_leaf(look);
    memory_read(NULL, look->cursor + FRAME_ENVIRONMENT * sizeof(word), &word, sizeof(word));
    memory_read(NULL, word + sizeof(word) - sizeof(struct ruby_environment), &word, sizeof(word));
    look->hash = identity_mix(identity_mix(~look->salt, word), look_root(look) - look->cursor);
    for (__u32 i = 0; i < MAX_CHUNKS && stack_hash_chunk(slot); i++)
        continue;
    return 0;
}
