// Gives each frame of a walk its identity: from a run, from the memo, or else from the target.
#pragma once

#include "bpf/memo.h"
#include "bpf/runs.h"

// Returns an enum raw_role.
__noinline int recall_role(__u32 cpu)
{
    const struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    return unwinder ? entry_role_of(NULL, &unwinder->walk.layout, unwinder->identity.body)
                    : RAW_ROLE_NONE;
}

// These two return an enum raw_frame_kind.
__noinline int recall_unwrap(__u32 cpu, __u64 index)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    return unwinder ? walk_unwrap_entry(NULL, &unwinder->walk.layout,
                                        walk_frame_at(&unwinder->walk, index))
                    : RAW_FRAME_TORN;
}

__noinline int recall_work_out(__u32 cpu, __u64 index)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    return unwinder ? identity_of(NULL, &unwinder->walk.layout,
                                  walk_frame_at(&unwinder->walk, index), &unwinder->identity)
                    : RAW_FRAME_TORN;
}

enum recalled {
    RECALLED_PASSING,
    RECALLED_OLD,     // its identity lasts until a major collection
    RECALLED_WRAPPED, // so does its holder, but that is not its entry
};

__noinline int recall_wrapper(__u32 cpu, __u64 holder)
{
    const struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct ruby_object object;

    return unwinder && walk_object(NULL, &unwinder->walk.layout, holder, &object) &&
                   walk_is_old(&unwinder->walk.layout, &object)
               ? RECALLED_WRAPPED
               : RECALLED_PASSING;
}

// Returns an enum recalled.
// Its steps are calls so that their variables, on a stack of 512 bytes, do not add up.
__noinline int recall_frame(__u32 cpu, __u64 index)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return RECALLED_PASSING;
    struct raw_frame *frame = walk_frame_at(&unwinder->walk, index);
    const __u64 holder = frame->entry;

    if (frame->kind != RAW_FRAME_CODE)
        return RECALLED_PASSING;
    enum memo_age age = memo_recall(&unwinder->stamps, frame);
    if (age != MEMO_UNKNOWN)
        return age == MEMO_OLD ? RECALLED_OLD : RECALLED_PASSING;
    frame->kind = recall_unwrap(cpu, index);
    if (frame->kind == RAW_FRAME_CODE) {
        age = frame->entry != holder ? memo_recall(&unwinder->stamps, frame) : MEMO_UNKNOWN;
        if (age != MEMO_UNKNOWN)
            return age == MEMO_OLD && unwinder->walk.sample.callers ? recall_wrapper(cpu, holder)
                                                                    : RECALLED_PASSING;
        frame->kind = recall_work_out(cpu, index);
    }
    // The daemon can wait for a page that is being copied or is swapped out, within this era.
    if (frame->kind == RAW_FRAME_UNREADABLE && unwinder->stamps.writable) {
        frame->identity = memo_era(&unwinder->stamps, false);
        unwinder->news |= NEWS_URGENT;
    }
    if (frame->kind != RAW_FRAME_CODE)
        return RECALLED_PASSING;
    frame->identity = memo_compose(&unwinder->stamps, &unwinder->identity, recall_role(cpu));
    // To the daemon this is another identity, so it reads the texts, which brings their pages back.
    if (entry_frame_role(frame) == RAW_ROLE_UNREADABLE) {
        unwinder->news |= NEWS_URGENT;
        return RECALLED_PASSING;
    }
    unwinder->news |= memo_remember(&unwinder->stamps, frame, &unwinder->identity);
    if (!unwinder->identity.old)
        return RECALLED_PASSING;
    return frame->entry == holder ? RECALLED_OLD : recall_wrapper(cpu, holder);
}

// Returns whether a run may hold its identity.
static __always_inline bool recall_in_stack(__u32 cpu, struct unwinder *unwinder, __u64 index)
{
    const enum recalled recalled = recall_frame(cpu, index);

    if (recalled == RECALLED_PASSING && index)
        unwinder->walk.sample.callers = 0;
    return recalled == RECALLED_OLD;
}

__noinline int recall_note_entry(__u32 cpu, __u64 index)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return 0;
    entry_frames_add(&unwinder->entry_frames, &unwinder->walk, index);
    unwinder->walk.sample.callers = 0;
    return 0;
}

// Touches a batch of runs before any is needed, so that the processor waits for them all at once.
__noinline int recall_fetch_runs(__u32 cpu, __u64 first)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || first >= MAX_RUNS)
        return 0;
    __u64 *keys = &unwinder->run_keys[first];
    __u32 count = 0;

    for (; count < RUN_BATCH; count++) {
        const struct raw_frame *frames = run_frames(&unwinder->walk, first + count);
        if (!frames)
            break;
        keys[count] = run_key(&unwinder->stamps, frames);
    }
    for (__u32 i = 0; i < RUN_BATCH && i < count; i++) {
        const volatile struct run *run = run_of(keys[i]);
        if (run)
            (void)run->check;
    }
    return 0;
}

__noinline int recall_run(__u32 cpu, __u64 number)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || number >= MAX_RUNS)
        return 0;
    const __u64 key = unwinder->run_keys[number];
    const __u64 first = unwinder->walk.sample.depth - (number + 1) * RUN_FRAMES;
    struct raw_frame *frames = run_frames(&unwinder->walk, number);
    struct run *kept = run_of(key);
    struct run *run = &unwinder->run;
    bool has_grown = false;

    if (!frames || !kept)
        return 0;
    *run = *kept;
    if (run->check != run_check(run, key, &unwinder->stamps)) {
        *run = (struct run){0};
#pragma unroll
        for (__u32 i = 0; i < RUN_FRAMES; i++)
            memo_fetch(&unwinder->stamps, &frames[i]);
    }
#pragma unroll
    for (__u32 i = 0; i < RUN_FRAMES; i++) {
        frames[i].identity = run->identities[i];
        if (!frames[i].identity && recall_in_stack(cpu, unwinder, first + i)) {
            run->identities[i] = frames[i].identity;
            has_grown = true;
        }
        if (entry_frame_role(&frames[i]))
            recall_note_entry(cpu, first + i);
    }
    if (has_grown && unwinder->stamps.writable) {
        run->check = run_check(run, key, &unwinder->stamps);
        *kept = *run;
    }
    return 0;
}

// The frames at the leaf that make no whole run.
__noinline int recall_rest(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return 0;
    struct raw_frame *frames = unwinder->walk.sample.frames;
    const __u32 count = unwinder->walk.sample.depth % RUN_FRAMES;

    for (__u32 i = 0; i < RUN_FRAMES && i < count; i++)
        memo_fetch(&unwinder->stamps, &frames[i]);
    for (__u32 i = 0; i < RUN_FRAMES && i < count; i++) {
        recall_in_stack(cpu, unwinder, i);
        if (entry_frame_role(&frames[i]))
            recall_note_entry(cpu, i);
    }
    return 0;
}

// Leaf first. It takes the key of its callers from a sample that may not have one (callers.h).
static __always_inline void recall_all(__u32 cpu, __u32 depth)
{
    const __u64 count = depth / RUN_FRAMES;

    for (__u64 first = 0; first < MAX_RUNS && first < count; first += RUN_BATCH)
        recall_fetch_runs(cpu, first);
    recall_rest(cpu);
    for (__u64 i = 1; i <= MAX_RUNS && i <= count; i++)
        recall_run(cpu, count - i);
}
