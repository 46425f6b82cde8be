// Runs the walk in the kernel and sends the sample.
//
// Linux 5.10 has no bpf_loop(), and its verifier gives up on a thousand inlined frames. It checks
// a global function once, whoever calls it; so the frames are taken in batches, a call each. A call
// for every frame would double the cost where returns are hardened against speculation. Global
// functions take only numbers on 5.10, which is why the state lives in a map.
#include "bpf/unwind.h"
#include "bpf/arch.h"
#include "bpf/callers.h"
#include "bpf/memo.h"
#include "bpf/recall.h"
#include "bpf/walk/fork_site.h"

// News of lasting code may wait for this part of the process's age, which is then the most that
// its exit can leave unnamed. A wait so short that no later sample would end it is not begun.
#define NEWS_WAIT_PARTS  256
#define MIN_NEWS_WAIT_NS 10000000

static __u64 news_due_ns; // 0 if none is waiting

// Returns whether there are more frames.
__noinline int unwind_walk_batch(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return false;
    for (__u32 i = 0; i < WALK_BATCH; i++) {
        if (!walk_next(NULL, &unwinder->walk))
            return false;
    }
    return true;
}

__noinline int unwind_route(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (unwinder)
        entry_frames_take_route(NULL, &unwinder->entry_frames, &unwinder->walk);
    return 0;
}

// Returns whether a further one could matter.
__noinline int unwind_entry_point(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return false;
    struct walk *walk = &unwinder->walk;
    __u64 count = walk->sample.entry_point_count;

    WALK_OPAQUE(count);
    if (count < RAW_MAX_ENTRY_POINTS)
        unwinder->entry_addresses[count] =
            walk->leaf +
            walk->distances[walk_index((unwinder->entry_frames.outermost & 0xffff) - 1)];
    const bool goes_on = entry_frames_take(NULL, &unwinder->entry_frames, walk, &unwinder->stamps);
    unwinder->last_entry_decides = !goes_on && walk->sample.entry_point_count > count &&
                                   entry_point_at(&walk->sample, count)->role != RAW_ROLE_RACK_APP;
    return goes_on;
}

// Wakes the daemon if it has yet to read the entry point's class, its action or its subject.
__noinline int unwind_announce_entry_point(__u32 cpu, __u64 index)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return 0;
    struct raw_sample *sample = &unwinder->walk.sample;
    struct raw_entry_point *entry = entry_point_at(sample, index);
    const bool has_action = entry->role == RAW_ROLE_ACTION || entry_role_is_rack(entry->role);
    const __u64 symbol = has_action && !sample->action.length ? sample->action_name : 0;
    // Walks for requests have a ring of their own, which the daemon may read after the samples'.
    const __u64 news = identity_mix(entry->key, symbol) + (unwinder->context != 0);

    if (!entry->is_unread && !memo_announce(&unwinder->stamps, news))
        return 0;
    unwinder->news |= NEWS_URGENT;
    if (!entry->is_unread)
        entry->name_hash = entry_class_hash_name(NULL, &unwinder->walk.layout, entry->address);
    return 0;
}

// A process in exec or exit has no Ruby left to read.
static __always_inline bool image_is_gone(const struct task_struct *task)
{
    return !BPF_CORE_READ(task, mm) || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

__noinline int unwind_begin(__u32 cpu, __u32 pid)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct registration *registration = bpf_map_lookup_elem(&registrations, &pid);
    const struct task_struct *task = current_task();
    __u32 gc_flags;

    if (!unwinder || !registration)
        return false;
    struct walk *walk = &unwinder->walk;
    const struct walk_layout *layout = &walk->layout;
    walk->layout = registration->layout;
    walk->sample.instance = registration->instance;
    walk->sample.vm_id = registration->vm_id;

    const enum walk_found found =
        unwinder->context
            ? walk_thread_of_context(NULL, layout, unwinder->context, &unwinder->thread)
            : walk_find_thread(NULL, layout, BPF_CORE_READ(task, ARCH_THREAD_POINTER),
                               &unwinder->thread);
    if (found == WALK_UNREADABLE && !image_is_gone(task))
        walk_push(walk, RAW_FRAME_UNREADABLE);
    if (found != WALK_FOUND || !walk_begin(NULL, walk, &unwinder->thread))
        return false;

    if (fork_site_holds(NULL, layout, &registration->fork_site, walk->leaf))
        walk->sample.parent = registration->fork_site.parent;
    if (unwinder->first_frame)
        walk->next = unwinder->first_frame;
    if (layout->publishes_frames_early && unwind_leaf_is_half_built(cpu))
        walk->next += layout->frame_size;
    walk_gc_flags(NULL, layout, layout->gc_flags, &gc_flags);
    const struct walk_heap heap = walk_heap_of(NULL, layout, &unwinder->thread, gc_flags);
    walk->sample.gc = walk_gc_phase(NULL, layout, &unwinder->thread, heap);
    if (walk->sample.gc != RAW_GC_NONE || settings.for_probes)
        walk->sample.gc_cause = walk_gc_cause(NULL, layout, heap);
    walk_thread_name(NULL, layout, &unwinder->thread, &walk->sample.thread_name);
    memo_stamp(NULL, layout, &walk->sample, gc_flags, &registration->settled_counts,
               &unwinder->stamps);
    return true;
}

static __always_inline bool news_is_due(const struct unwinder *unwinder)
{
    const struct raw_sample *sample = &unwinder->walk.sample;
    const __u64 wait_ns = (sample->time_ns - sample->instance) / NEWS_WAIT_PARTS;

    if (unwinder->news & NEWS_URGENT || (unwinder->news && wait_ns < MIN_NEWS_WAIT_NS))
        return true;
    if (unwinder->news && (!news_due_ns || sample->time_ns + wait_ns < news_due_ns))
        news_due_ns = sample->time_ns + wait_ns;
    return news_due_ns && sample->time_ns >= news_due_ns;
}

// A wake-up costs more than a walk, so the daemon is left to come by on its own schedule unless
// waiting could lose a name or a sample.
__noinline int unwind_send(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder || !unwinder->walk.sample.instance)
        return false;
    struct walk *walk = &unwinder->walk;
    const __u64 lead = settings.for_probes ? sizeof(walk->event) : 0;
    __u64 size = RAW_SAMPLE_SIZE(walk->sample.depth) + walk->sample.native_size;
    const bool wake = news_is_due(unwinder) ||
                      bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > settings.wake_bytes;

    if (wake)
        news_due_ns = 0;
    WALK_OPAQUE(size);
    if (size <= sizeof(walk->sample) + sizeof(unwinder->room) &&
        bpf_ringbuf_output(&samples, lead ? (void *)&walk->event : &walk->sample, lead + size,
                           wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) == 0)
        return true;
    __sync_fetch_and_add(&counters.samples_lost, 1);
    return false;
}

// Returns whether the leaf's identity is all that the sample needs.
__noinline int unwind_leaf_alone(__u32 cpu)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return false;
    struct raw_sample *sample = &unwinder->walk.sample;

    unwinder->leaf = sample->frames[0];
    recall_frame(cpu, 0);
    if (entry_frame_role(&sample->frames[0])) {
        sample->frames[0] = unwinder->leaf;
        return false;
    }
    sample->depth = 1;
    sample->omits_callers = true;
    return true;
}

__noinline int unwind_take(__u32 cpu, __u32 pid, __u64 user_ip, __u32 steps)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return false;
    struct raw_sample *sample = &unwinder->walk.sample;
    sample->time_ns = bpf_ktime_get_ns();
    sample->instance = 0;
    sample->user_ip = user_ip;
    sample->parent = 0;
    sample->callers = 0;
    sample->omits_callers = false;
    sample->pid = pid;
    sample->tid = visible_id(current_task());
    sample->depth = 0;
    sample->gc = RAW_GC_NONE;
    sample->gc_cause = 0;
    sample->thread_name.length = 0;
    sample->entry_point_count = 0;
    sample->native_size = 0;
    sample->is_in_kernel = false;
    unwinder->entry_frames = (struct entry_frames){0};
    unwinder->news = 0;

    if (!unwind_begin(cpu, pid))
        return false;
    for (__u32 step = 0; step < WALK_MAX_STEPS && step < steps && unwind_walk_batch(cpu);
         step += WALK_BATCH)
        continue;
    if (settings.omits_callers && !unwinder->needs_callers && callers_look_up(cpu) &&
        unwind_leaf_alone(cpu))
        return true;
    recall_all(cpu, sample->depth);
    if (!unwinder->stamps.writable)
        sample->callers = 0;
    if (unwinder->entry_frames.route)
        unwind_route(cpu);
    for (__u32 i = 0; i < RAW_MAX_ENTRY_POINTS && unwind_entry_point(cpu); i++)
        continue;
    for (__u32 i = 0; i < RAW_MAX_ENTRY_POINTS && i < sample->entry_point_count; i++)
        unwind_announce_entry_point(cpu, i);
    return true;
}

__noinline int unwind_note_class(__u32 cpu, __u64 value)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct ruby_object klass;

    if (!unwinder || !walk_class(NULL, &unwinder->walk.layout, value, &klass))
        return 0;
    unwinder->walk.event.value = klass.address;
    unwinder->walk.event.key = memo_class_key(&unwinder->stamps, &unwinder->walk.layout, &klass);
    if (memo_announce(&unwinder->stamps, unwinder->walk.event.key))
        unwinder->news |= NEWS_URGENT;
    return 0;
}
