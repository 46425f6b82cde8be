// What a look at a thread works with, and how its events are sent (requests.bpf.c).
#pragma once

#include "bpf/peer.h"
#include "bpf/request.h"
#include "bpf/unwind.h"

#define CHUNK_FRAMES 16
#define CHUNK_BYTES  (CHUNK_FRAMES * WALK_MAX_FRAME_SIZE)
#define MAX_CHUNKS   32

enum look_cause {
    LOOK_AT_CALL,
    LOOK_AT_SLEEP,
    LOOK_AT_PREEMPTION,
    LOOK_AT_TIMER,
};

struct request_level {
    __u64 frame;
    __u64 iseq;
    __u64 self;
    __u64 subject; // 0 if that is `self`
    __u64 first_ns;
    __u64 role;
};

// A native thread of a Ruby process.
struct request_thread {
    struct request_fiber_key fiber; // that it ran at the last look
    __u64 looked_ns;                // or when it came back on a CPU, if that is later
    __u64 woken_ns;
    struct request_level final_level; // its fiber's last, if a glance will do; else of frame 0
    __u64 sent;        // a bit for each descriptor, modulo 64, whose answer is yet to be asked for
    __u64 held_ns;     // when it was last asked whether it holds the GVL
    __u64 held_name;   // stands for the last such report that had a walk
    __u64 walk_due_ns; // how far its walks for waits have drawn on their allowance
    __u32 tid;
    int awaited; // the descriptor that its last call found empty, or NO_DESCRIPTOR
    __u8 is_busy;
    __u8 is_known; // a look at it has succeeded
    __u8 is_paused;
    __u8 was_at_call;
    __u8 changes_fibers;
};

// An execution context, for as long as it has a level.
struct request_fiber {
    struct request_level levels[REQUEST_MAX_LEVELS];
    __u64 values;
    __u32 sequence;
    __u32 tid; // 0 while it is suspended
    __u8 count;
    __u8 announced;
    __u8 sure_levels;
    __u8 is_decided; // no frame within its last level could matter
};

struct look {
    __u32 is_busy;
    __u32 cause;      // enum look_cause
    __u32 kernel_tid; // in the initial PID namespace
    __u32 tid;
    __u32 is_first;
    __u32 sees_calls;
    __u32 ignores_servers;
    __u32 least_depth; // a shallower stack is taken to have no level
    __u64 now_ns;
    __u64 change_ns; // the best guess at when whatever is new has happened
    __u64 salt;      // stands for the process and the epoch
    struct request_fiber_key key;
    struct walk_layout layout;
    struct gvl_layout gvl;
    struct fork_site fork_site;
    struct walk_thread thread;
    __u64 cursor; // the control frame where the next chunk ends or begins
    __u64 hash;
    __u64 call; // the system call's number
    __u64 registers[ARCH_REGISTER_WORDS];
    __u64 body[BODY_WORDS];
    __u64 chunk[(CHUNK_BYTES + WALK_MAX_FRAME_SIZE) / sizeof(__u64)];
    struct request_event event;
    // What a new entry of each map starts as:
    struct request_thread new_thread;
    struct request_fiber new_fiber;
};

// The daemon sizes these four.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct look);
} looks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, struct request_thread);
} request_threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, struct request_fiber_key);
    __type(value, struct request_fiber);
} request_fibers SEC(".maps");

// Hashes of frames that have no role, and of stacks that the daemon has. One that is overwritten
// costs only the work of finding that out again.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, __u64);
} request_hints SEC(".maps");

static __always_inline __u64 *hint_of(__u64 hash)
{
    const __u32 index = (hash >> 32) % REQUEST_HINTS;

    return bpf_map_lookup_elem(&request_hints, &index);
}

static __always_inline struct request_thread *look_thread(const struct look *look)
{
    return bpf_map_lookup_elem(&request_threads, &look->kernel_tid);
}

static __always_inline struct request_fiber *look_fiber(const struct look *look)
{
    return bpf_map_lookup_elem(&request_fibers, &look->key);
}

static __always_inline bool look_is_at_call(const struct look *look)
{
    return look->cause == LOOK_AT_CALL || look->cause == LOOK_AT_SLEEP;
}

static __always_inline void count_loss(void)
{
    __sync_fetch_and_add(&counters.samples_lost, 1);
}

// `fiber` is NULL for an event that belongs to none.
static __always_inline struct request_event *event_start(struct look *look,
                                                         struct request_fiber *fiber,
                                                         enum request_event_kind kind,
                                                         __u64 time_ns)
{
    struct request_event *event = &look->event;

    __builtin_memset(event, 0, REQUEST_SHORT_EVENT + sizeof(__u64));
    event->time_ns = time_ns;
    event->fiber = look->key;
    event->thread = look->thread.address;
    event->tid = look->tid;
    event->sequence = fiber ? fiber->sequence++ : 0;
    event->kind = kind;
    event->sees_calls = look->sees_calls;
    return event;
}

__noinline int event_send(__u32 slot, __u32 is_urgent)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);

    if (!look)
        return false;
    const __u64 flags =
        is_urgent || bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > settings.wake_bytes
            ? BPF_RB_FORCE_WAKEUP
            : BPF_RB_NO_WAKEUP;
    const __u64 size = look->event.peer.kind ? sizeof(look->event) : REQUEST_SHORT_EVENT;

    if (bpf_ringbuf_output(&samples, &look->event, size, flags) != 0)
        count_loss();
    return true;
}

// Walks the fiber that the look is at.
static __always_inline void event_walk(__u32 slot, const struct look *look, __u32 steps)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &slot);

    if (!unwinder)
        return;
    unwinder->context = look->key.context;
    unwinder->last_entry_decides = false;
    unwind_take(slot, look->key.pid, 0, steps);
    unwinder->first_frame = 0;
}

// Returns whether the ring had room.
__noinline int event_send_with_walk(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &slot);

    if (!look || !unwinder)
        return false;
    struct raw_sample *sample = &unwinder->walk.sample;
    __u64 depth = sample->depth;

    WALK_OPAQUE(depth);
    if (depth > RAW_MAX_FRAMES + 1)
        return false;
    look->event.has_news = unwinder->news != 0;
    sample->native_size = sizeof(look->event);
    bpf_probe_read_kernel((char *)sample + RAW_SAMPLE_SIZE(depth), sizeof(look->event),
                          &look->event);
    return unwind_send(slot);
}
