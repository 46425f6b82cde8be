// From a native thread to the Ruby thread that runs on it, and what will not keep of its state.
#pragma once

#include "bpf/records.h"
#include "bpf/walk/collector.h"

struct walk_thread {
    __u64 address;
    __u64 context_address;
    __u64 words[THREAD_WORDS];
    __u64 context[CONTEXT_WORDS];
};

enum walk_found {
    WALK_FOUND,
    WALK_NOT_RUBY,
    WALK_UNREADABLE,
};

WALK_INLINE __u64 walk_word(const __u64 words[8], __u64 index)
{
    WALK_OPAQUE(index);
    return words[index & 7];
}

WALK_INLINE enum walk_found walk_load(const struct memory *memory, __u64 address, void *to,
                                      __u32 size)
{
    if (!walk_is_pointer(address))
        return WALK_NOT_RUBY;
    return memory_read(memory, address, to, size) ? WALK_FOUND : WALK_UNREADABLE;
}

WALK_INLINE enum walk_found walk_thread_of_context(const struct memory *memory,
                                                   const struct walk_layout *layout, __u64 context,
                                                   struct walk_thread *thread)
{
    enum walk_found found = walk_load(memory, context, thread->context, sizeof(thread->context));

    if (found != WALK_FOUND)
        return found;
    thread->context_address = context;
    thread->address = walk_word(thread->context, layout->context_thread_word);
    found = walk_load(memory, thread->address, thread->words, sizeof(thread->words));
    if (found == WALK_FOUND && walk_word(thread->words, layout->thread_vm_word) != layout->vm)
        return WALK_NOT_RUBY;
    return found;
}

WALK_INLINE enum walk_found walk_find_thread(const struct memory *memory,
                                             const struct walk_layout *layout, __u64 thread_pointer,
                                             struct walk_thread *thread)
{
    __u64 value = thread_pointer;

    for (__u32 hop = 0; hop < WALK_MAX_SLOT_HOPS && hop < layout->slot_hops; hop++) {
        const enum walk_found found =
            walk_load(memory, value + layout->slot_path[hop], &value, sizeof(value));
        if (found != WALK_FOUND)
            return found;
        if (!walk_is_pointer(value))
            return WALK_NOT_RUBY;
    }
    if (layout->slot_holds_thread &&
        !memory_read(memory, value + layout->thread_context_word * sizeof(__u64), &value,
                     sizeof(value)))
        return WALK_UNREADABLE;
    return walk_thread_of_context(memory, layout, value, thread);
}

WALK_INLINE void walk_thread_name(const struct memory *memory, const struct walk_layout *layout,
                                  const struct walk_thread *thread, struct raw_text *name)
{
    __u64 value = 0;

    if (layout->thread_name)
        memory_read(memory, thread->address + layout->thread_name, &value, sizeof(value));
    walk_text(memory, layout, value, name);
}

// The collector runs on the thread that holds the GVL and, unless it has only that Ractor's heap to
// collect, the VM lock. Other threads may be running C code or other Ractors meanwhile.
WALK_INLINE bool walk_thread_collects(const struct memory *memory, const struct walk_layout *layout,
                                      const struct walk_thread *thread, __u32 gc_flags)
{
    const __u64 ractor = thread->words[THREAD_RACTOR];
    __u64 holder;

    if (layout->vm_gvl_owner)
        return memory_read(memory, layout->vm + layout->vm_gvl_owner, &holder, sizeof(holder)) &&
               holder == thread->address;
    if (!memory_read(memory, ractor + layout->ractor_running, &holder, sizeof(holder)) ||
        holder != thread->context_address)
        return false;
    if (layout->ractor_heap && !(gc_flags & RUBY_GC_GLOBAL))
        return true;
    return memory_read(memory, layout->vm + layout->vm_lock_owner, &holder, sizeof(holder)) &&
           (holder == 0 || holder == ractor);
}

// The heap that a thread allocates from.
struct walk_heap {
    __u64 distance; // from the main one
    __u32 gc_flags;
};

// `gc_flags` are those of the main heap.
WALK_INLINE struct walk_heap walk_heap_of(const struct memory *memory,
                                          const struct walk_layout *layout,
                                          const struct walk_thread *thread, __u32 gc_flags)
{
    struct walk_heap heap = {.gc_flags = gc_flags};
    __u64 address = 0;

    if (!layout->ractor_heap)
        return heap;
    memory_read(memory, thread->words[THREAD_RACTOR] + layout->ractor_heap, &address,
                sizeof(address));
    heap.distance = address + layout->heap_flags - layout->gc_flags;
    if (heap.distance)
        walk_gc_flags(memory, layout, address + layout->heap_flags, &heap.gc_flags);
    return heap;
}

WALK_INLINE enum raw_gc walk_gc_phase(const struct memory *memory, const struct walk_layout *layout,
                                      const struct walk_thread *thread, struct walk_heap heap)
{
    const __u32 mode = heap.gc_flags & RUBY_GC_MODE_MASK;

    if (!(heap.gc_flags & RUBY_GC_RUNNING) ||
        !walk_thread_collects(memory, layout, thread, heap.gc_flags))
        return RAW_GC_NONE;
    if (mode == 0)
        return RAW_GC_BETWEEN_PHASES;
    return mode == RUBY_GC_MARKING ? RAW_GC_MARKING : RAW_GC_SWEEPING;
}

// Why the latest collection began; 0 if unknown. One of every Ractor's heap does not say.
WALK_INLINE __u16 walk_gc_cause(const struct memory *memory, const struct walk_layout *layout,
                                struct walk_heap heap)
{
    __u16 cause;

    if (!layout->gc_cause || (layout->ractor_heap && (heap.gc_flags & RUBY_GC_GLOBAL)) ||
        !memory_read(memory, layout->gc_cause + heap.distance, &cause, sizeof(cause)))
        return 0;
    return heap.gc_flags & layout->gc_minor_flag ? cause & ~RUBY_GC_MAJOR_BY : cause;
}
