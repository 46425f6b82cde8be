// Follows each thread from look to look: the fiber that it runs, and the requests of that fiber and
// of the one that it has left (requests.bpf.c).
#pragma once

#include "bpf/request_levels.h"
#include "bpf/walk/fork_site.h"

#define TID_MARKS        16384
#define MIN_TIMER_GAP_NS 100000
#define MAX_EMPTY_LOOKS  8
#define EMPTY_REST_NS    5000000000ULL
// Looks are not rationed in a younger process, which may have been forked for one job, nor if
// samples are further apart than this.
#define RATIONED_AGE_NS    1000000000ULL
#define RATIONED_PERIOD_NS 20000000
// Stacks that never repeat get a walk each millisecond, after a burst.
#define WALK_SPACING_NS 1000000
#define WALK_BURST      128

// Set by the daemon while on_request_call() is attached.
__u32 calls_are_watched;
// The daemon changes it when it has forgotten the stacks that it was sent.
__u64 hint_seed;

enum tid_mark {
    TID_UNKNOWN,
    TID_KNOWN, // it has had an entry
    TID_IN_FINAL_LEVEL,
};

// Threads with a like id share one. Most of the host's tasks are passed over by this alone.
static __u8 tid_marks[TID_MARKS];

static __always_inline __u8 *tid_mark(__u64 kernel_tid)
{
    WALK_OPAQUE(kernel_tid);
    return &tid_marks[kernel_tid % TID_MARKS];
}

// Fills in the event's peer, and returns its kind.
__noinline int look_read_peer(__u32 slot, int descriptor)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look || descriptor < 0)
        return RAW_PEER_NONE;
    peer_read(descriptor, &look->event.peer);
    return look->event.peer.kind;
}

__noinline int look_descriptor(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    return look ? descriptor_of_call(look->call, look->registers, look->chunk) : NO_DESCRIPTOR;
}

// Gives the event its stack's hash. Returns whether a walk should go with it.
__noinline int look_note_stack(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = look ? look_thread(look) : NULL;

    if (!thread)
        return false;
    stack_hash(slot);
    look->event.wait.stack = look->hash;

    const __u64 *hint = hint_of(look->hash);
    if (!hint || *hint == look->hash ||
        thread->walk_due_ns > look->now_ns + WALK_BURST * WALK_SPACING_NS)
        return false;
    if (thread->walk_due_ns < look->now_ns)
        thread->walk_due_ns = look->now_ns;
    thread->walk_due_ns += WALK_SPACING_NS;
    return true;
}

// The hint follows the walk into the ring, so no event comes before the stack that it names.
static __always_inline void send_with_stack(__u32 slot, const struct look *look)
{
    if (!look_note_stack(slot)) {
        event_send(slot, false);
        return;
    }
    event_walk(slot, look, WALK_MAX_STEPS);
    if (!event_send_with_walk(slot))
        return;

    __u64 *hint = hint_of(look->hash);
    if (hint)
        *hint = look->hash;
}

static __always_inline void update_levels(__u32 slot, const struct look *look, __u64 seen_ns)
{
    if (!levels_update(slot, seen_ns))
        return;
    event_walk(slot, look, levels_narrow_walk(slot));
    levels_announce(slot);
}

// Finds the fiber that the thread runs now or, with a `context`, that one. Returns an enum
// walk_found.
__noinline int look_locate(__u32 slot, __u64 context)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look)
        return WALK_UNREADABLE;
    const struct task_struct *task = current_task();
    const enum walk_found found =
        context ? walk_thread_of_context(NULL, &look->layout, context, &look->thread)
                : walk_find_thread(NULL, &look->layout, BPF_CORE_READ(task, ARCH_THREAD_POINTER),
                                   &look->thread);

    look->key.context = context ?: found == WALK_FOUND ? look->thread.context_address : 0;
    if (found != WALK_FOUND)
        look->thread.context[CONTEXT_STACK] = 0;
    // A child that is only to run another program has its parent's frames, and serves nothing.
    else if (fork_site_holds(NULL, &look->layout, &look->fork_site, look_leaf(look)))
        return WALK_UNREADABLE;
    return found;
}

// Makes the fiber the thread's own, if it was suspended or ran on another native thread.
__noinline int look_adopt_fiber(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_fiber *fiber = look ? look_fiber(look) : NULL;

    if (!fiber || fiber->tid == look->tid)
        return 0;
    fiber->tid = look->tid;
    event_start(look, fiber, REQUEST_RESUME, look->change_ns);
    return event_send(slot, false);
}

// Whether it is in a request. If so, the event is ready but for its stack.
__noinline int look_suspend_fiber(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_fiber *fiber = look ? look_fiber(look) : NULL;
    const struct request_thread *thread = look ? look_thread(look) : NULL;

    if (!fiber || !thread)
        return false;
    fiber->tid = 0;
    fiber->sure_levels = (1U << fiber->count) - 1;
    event_start(look, fiber, REQUEST_PAUSE, look->change_ns)->pause = PAUSE_SUSPENDED;
    look_read_peer(slot, thread->awaited);
    return true;
}

// Turns the look to the fiber that the thread has left. Returns whether there is one to examine.
__noinline int look_turn_back(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = look ? look_thread(look) : NULL;

    if (!thread || !thread->fiber.context)
        return false;
    thread->changes_fibers = true;
    if (look_locate(slot, thread->fiber.context) == WALK_UNREADABLE)
        return false;

    const struct request_fiber *fiber = look_fiber(look);
    return !fiber || fiber->tid == look->tid;
}

// Returns whether the fiber has a level.
__noinline int look_settle(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = look ? look_thread(look) : NULL;

    if (!thread)
        return false;
    struct request_fiber *fiber = look_fiber(look);

    if (!fiber || thread->fiber.context != look->key.context) {
        thread->sent = 0;
        thread->awaited = NO_DESCRIPTOR;
    }
    thread->fiber.context = look->key.context;
    thread->looked_ns = look->now_ns;
    thread->is_known = true;
    thread->was_at_call = look_is_at_call(look);
    if (fiber && look_is_at_call(look))
        fiber->sure_levels = (1U << fiber->count) - 1;
    thread->final_level.frame = 0;
    if (fiber && fiber->is_decided && !thread->changes_fibers &&
        fiber->sure_levels == (1U << fiber->count) - 1)
        thread->final_level = *level_at(fiber, fiber->count - 1);
    *tid_mark(look->kernel_tid) = thread->final_level.frame ? TID_IN_FINAL_LEVEL : TID_KNOWN;
    return fiber != NULL;
}

// Brings the thread's requests up to date. Returns whether it is in one, or -1 if it cannot be
// read.
static __always_inline int look_at(__u32 slot, const struct look *look,
                                   const struct request_thread *thread)
{
    if (look_locate(slot, 0) == WALK_UNREADABLE)
        return -1;
    if (look->key.context != thread->fiber.context) {
        if (look_turn_back(slot)) {
            update_levels(slot, look, thread->looked_ns);
            if (look_suspend_fiber(slot))
                send_with_stack(slot, look);
        }
        look_locate(slot, 0);
        look_adopt_fiber(slot);
    }
    update_levels(slot, look, thread->looked_ns);
    return look_settle(slot);
}

// Turns the look to the thread's last fiber, and returns that if it is in a request there.
static __always_inline struct request_fiber *last_fiber_of(struct look *look,
                                                           const struct request_thread *thread)
{
    look->key = thread->fiber;
    look->tid = thread->tid;
    look->now_ns = look->change_ns = bpf_ktime_get_ns();

    struct request_fiber *fiber = look_fiber(look);
    return fiber && fiber->tid == thread->tid ? fiber : NULL;
}

// The current thread has exited, or has run another program.
__noinline int look_forget_thread(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    const struct request_thread *thread = look ? look_thread(look) : NULL;

    if (!thread)
        return 0;
    if (last_fiber_of(look, thread))
        levels_end_from(slot, 0, look->now_ns);
    bpf_map_delete_elem(&request_threads, &look->kernel_tid);
    return 0;
}

static __always_inline bool has_shown_no_level(const struct registration *registration)
{
    return !registration->least_depth && !registration->serves_requests;
}

// Whether a look at a timer is to be left out.
static __always_inline bool is_out_of_looks(struct registration *registration)
{
    if (!has_shown_no_level(registration) || registration->empty_looks < MAX_EMPTY_LOOKS)
        return false;
    if (!registration->looks_due_ns || bpf_ktime_get_ns() < registration->looks_due_ns)
        return true;
    registration->empty_looks = 0;
    return false;
}

static __always_inline void count_empty_look(struct registration *registration,
                                             const struct look *look)
{
    if (look->now_ns - registration->instance < RATIONED_AGE_NS ||
        settings.period_ns > RATIONED_PERIOD_NS)
        return;
    if (look->cause == LOOK_AT_TIMER) {
        registration->empty_looks++;
        registration->looks_due_ns = 0;
    } else if (look->cause == LOOK_AT_SLEEP && !registration->looks_due_ns) {
        registration->looks_due_ns = look->now_ns + EMPTY_REST_NS;
    }
}

// Prepares a look at the current thread, of process `pid`. If it returns true, the thread is busy
// until the caller says otherwise.
__noinline int look_prepare(__u32 slot, __u32 pid, __u32 cause)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct registration *registration = bpf_map_lookup_elem(&registrations, &pid);

    if (!look)
        return false;
    struct request_thread *thread = look_thread(look);

    if (thread && (!registration || registration->instance != thread->fiber.instance)) {
        look_forget_thread(slot);
        thread = NULL;
    }
    if (!registration || (thread && thread->is_busy))
        return false;
    // Before the clock is read, or a timer's look could come between and be the later of the two.
    if (thread)
        *(volatile __u8 *)&thread->is_busy = true;
    look->now_ns = bpf_ktime_get_ns();
    look->key.instance = registration->instance;
    look->key.pid = pid;
    if (!thread) {
        look->new_thread.fiber.instance = registration->instance;
        look->new_thread.fiber.pid = pid;
        look->new_thread.tid = visible_id(current_task());
        look->new_thread.looked_ns = look->now_ns;
        look->new_thread.is_busy = true;
        *tid_mark(look->kernel_tid) = TID_KNOWN;
        if (bpf_map_update_elem(&request_threads, &look->kernel_tid, &look->new_thread, BPF_ANY))
            count_loss();
        thread = look_thread(look);
    } else if (cause == LOOK_AT_TIMER && look->now_ns - thread->looked_ns < MIN_TIMER_GAP_NS) {
        thread->is_busy = false;
        return false;
    }
    if (!thread)
        return false;
    look->cause = cause;
    if (has_shown_no_level(registration)) {
        count_empty_look(registration, look);
        // Looks were left out, and a first request must not be dated back to before those.
        if (look->now_ns - thread->looked_ns > settings.tick_ns)
            thread->looked_ns = look->now_ns - settings.tick_ns;
    }
    look->is_first = !thread->is_known;
    look->tid = thread->tid;
    look->sees_calls = calls_are_watched && registration->serves_requests;
    if (look_is_at_call(look) == thread->was_at_call)
        look->change_ns = thread->looked_ns + (look->now_ns - thread->looked_ns) / 2;
    else
        look->change_ns = thread->was_at_call ? thread->looked_ns : look->now_ns;
    look->salt = identity_mix(identity_mix(registration->instance ^ hint_seed, pid),
                              look->now_ns >> REQUEST_EPOCH_SHIFT);
    look->layout = registration->layout;
    look->gvl = registration->gvl;
    look->ignores_servers = registration->ignores_servers;
    // The other looks find a kind of request that lies nearer the root than any before.
    look->least_depth =
        cause == LOOK_AT_CALL || cause == LOOK_AT_PREEMPTION ? registration->least_depth : 0;
    look->fork_site = registration->fork_site;
    return true;
}

// A system call's program can be interrupted by the others, and so has a look of its own. NULL if
// it is in use all the same.
static __always_inline struct look *look_take(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look || look->is_busy)
        return NULL;
    *(volatile __u32 *)&look->is_busy = true;
    look->kernel_tid = (__u32)bpf_get_current_pid_tgid();
    return look;
}

static __always_inline __u32 slot_for(enum look_cause cause)
{
    return bpf_get_smp_processor_id() * REQUEST_LOOKS_PER_CPU + (cause == LOOK_AT_CALL);
}
