// Searches for fields that lie too deep in their structures for a table to be right about them.
#include "ruby/calibrate.h"

#include <string.h>

#include "bpf/arch.h"
#include "ruby/object.h"
#include "ruby/vitals.h"

#define WORD             sizeof(uint64_t)
#define RACTOR_WORDS     96
#define OBJSPACE_WORDS   512
#define RANGE_TO_PROFILE 16 // words, at most
#define COUNTS_TO_SUM    10 // words, at most, unless the table has more
#define LIST_ATTEMPTS    8
#define SCHEDULER_WORDS  96 // of the VM, within which its lists of running threads lie
// Words either side of the table's offset. Further, and the search could leave the VM.
#define NAME_REACH     48
#define OBJSPACE_REACH 16
#define VM_GVL_OWNER   8
// From the VM's main thread, past a mutex.
#define TO_LOCK_OWNER (WORD + ARCH_MUTEX_SIZE)

static bool is_nil_or_object(const struct ruby *ruby, uint64_t value)
{
    return value == ruby->vm->layout->nil || walk_is_pointer(value);
}

// With Ractors came fiber schedulers: the name follows the scheduler and a small count.
static bool is_thread_name(const struct ruby *ruby, uint64_t address)
{
    uint64_t words[3];

    if (!memory_read(&ruby->memory, address - 2 * WORD, words, sizeof(words)) ||
        (words[2] != ruby->vm->layout->nil && !ruby_is(ruby, words[2], RUBY_T_STRING)))
        return false;
    return !ruby->vm->layout->has_ractors ||
           (is_nil_or_object(ruby, words[0]) && (uint32_t)words[1] <= 2);
}

// The offsets around a table's, nearest first: 0, 1, -1, 2, -2 words and so on.
static int32_t offset_near(int32_t near, int32_t step)
{
    return near + (step % 2 ? (step + 1) / 2 : -step / 2) * (int32_t)WORD;
}

void calibrate_thread_name(const struct ruby *ruby, uint64_t thread)
{
    for (int32_t step = 0; step < 2 * NAME_REACH; step++) {
        const int32_t offset = offset_near(ruby->vm->layout->thread_name_near, step);
        if (offset > 0 && is_thread_name(ruby, thread + offset)) {
            ruby->vm->walk.thread_name = offset;
            return;
        }
    }
}

// The Ractor points at its running context, if it has one, then at its main thread, and then at
// its default thread group.
static bool find_lock_holders(const struct ruby *ruby, uint64_t thread)
{
    struct walk_layout *walk = &ruby->vm->walk;
    uint64_t words[RACTOR_WORDS];

    if (!ruby->vm->layout->has_ractors) {
        walk->vm_gvl_owner = VM_GVL_OWNER;
        return true;
    }
    const uint64_t ractor = memory_word(&ruby->memory, thread + THREAD_RACTOR * WORD);
    const size_t count = memory_read_words(&ruby->memory, ractor, words, RACTOR_WORDS);
    for (size_t i = 1; i + 1 < count; i++) {
        if (words[i] != thread)
            continue;
        const uint64_t runner =
            memory_word(&ruby->memory, words[i - 1] + ruby->vm->layout->context_thread);
        if (memory_word(&ruby->memory, runner + THREAD_RACTOR * WORD) == ractor ||
            (!words[i - 1] && ruby_is(ruby, words[i + 1], RUBY_T_DATA))) {
            walk->ractor_running = (i - 1) * WORD;
            walk->vm_lock_owner = ruby->vm->layout->vm_main_thread + TO_LOCK_OWNER;
            return true;
        }
    }
    return false;
}

static bool is_cpu_seconds(uint64_t word)
{
    double seconds;

    memcpy(&seconds, &word, sizeof(seconds));
    return seconds > 1e-6 && seconds < 1e9;
}

static bool is_count(uint64_t word)
{
    return word <= UINT32_MAX;
}

// Between two counts of pages.
static bool is_heap_range(const uint64_t *words, uint64_t heap_object)
{
    return is_count(words[-1]) && walk_is_pointer(words[0]) && words[0] <= heap_object &&
           walk_is_pointer(words[1]) && words[1] > heap_object && is_count(words[2]);
}

// The CPU time at which it was made, the minor and major counts, and a little later their sum,
// which is one off while a collection runs.
static bool is_profile(const struct heap_layout *heap, const uint64_t *words)
{
    const uint64_t *counts = words + 1 + heap->has_wall_time;

    if (!is_cpu_seconds(words[0]) || !is_count(counts[0]) || !is_count(counts[1]))
        return false;
    for (size_t i = 2; i <= MAX(COUNTS_TO_SUM, heap->count / WORD); i++) {
        if (ruby_is_gc_count(counts[i], counts[0], counts[1]))
            return true;
    }
    return false;
}

// The index of the minor count, if these words are the object space's; else 0.
static size_t find_counts(const struct heap_layout *heap, const uint64_t *words, size_t count,
                          uint64_t heap_object)
{
    const size_t profile_words = 3 + MAX(COUNTS_TO_SUM, heap->count / WORD);

    for (size_t i = 1; i + RANGE_TO_PROFILE + profile_words < count; i++) {
        if (!is_heap_range(&words[i], heap_object))
            continue;
        for (size_t at = i + 3; at < i + RANGE_TO_PROFILE; at++) {
            if (is_profile(heap, &words[at]))
                return at + 1 + heap->has_wall_time;
        }
    }
    return 0;
}

// A version that we have no table for must show the one flag that is nearly always set.
static bool has_flags(const struct ruby_vm *vm, const uint64_t *words)
{
    const uint32_t measuring = 0xfc00;
    uint32_t flags;

    memcpy(&flags, (const char *)words + vm->layout->gc_flags, sizeof(flags));
    return flags <= UINT16_MAX &&
           (ruby_layout_is_exact(vm->layout, &vm->version) || (flags & measuring));
}

static void locate_cause(struct ruby_vm *vm)
{
    const struct heap_layout *heap = &vm->layout->heap;

    if (!heap->cause || !ruby_layout_is_exact(vm->layout, &vm->version))
        return;
    vm->walk.gc_cause = vm->walk.gc_counts - heap->cause;
    vm->walk.gc_minor_flag = heap->minor_flag;
}

// The count follows the only two lists that lie side by side after the VM's main thread. They are
// short, and may change between two reads.
static uint64_t find_barriers(const struct ruby *ruby)
{
    const uint64_t start = ruby->vm->walk.vm + ruby->vm->layout->vm_main_thread;
    uint64_t words[SCHEDULER_WORDS];

    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        const size_t count = memory_read_words(&ruby->memory, start, words, SCHEDULER_WORDS);

        for (size_t i = 0; i + 2 < count; i++) {
            const uint64_t head = start + i * WORD;

            if (walk_is_pointer(words[i]) && walk_is_pointer(words[i + 2]) &&
                memory_word(&ruby->memory, words[i] + WORD) == head &&
                memory_word(&ruby->memory, words[i + 2] + WORD) == head + 2 * WORD)
                return head + ruby->vm->layout->vm_barriers;
        }
    }
    return 0;
}

void calibrate_collector(const struct ruby *ruby, uint64_t thread)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    struct walk_layout *walk = &ruby->vm->walk;
    const bool is_per_ractor = layout->ractor_heap_near != 0;
    const uint64_t vm_object = memory_word(&ruby->memory, walk->vm);
    const uint64_t owner =
        is_per_ractor ? memory_word(&ruby->memory, thread + THREAD_RACTOR * WORD) : walk->vm;
    const int32_t near = is_per_ractor ? layout->ractor_heap_near : layout->vm_heap_near;
    const uint64_t barriers = is_per_ractor ? find_barriers(ruby) : 0;
    uint64_t words[OBJSPACE_WORDS];

    if (!find_lock_holders(ruby, thread) || (is_per_ractor && !barriers))
        return;
    for (int32_t step = 0; step < 2 * OBJSPACE_REACH; step++) {
        const int32_t offset = offset_near(near, step);
        const uint64_t address = memory_word(&ruby->memory, owner + offset);
        // The owner's empty lists point into it, and the object space may follow it closely.
        if (!walk_is_pointer(address) || address - owner < (uint64_t)near)
            continue;
        const size_t count = memory_read_words(&ruby->memory, address, words, OBJSPACE_WORDS);
        const size_t counts = find_counts(&layout->heap, words, count, vm_object);
        if (counts && has_flags(ruby->vm, words)) {
            walk->gc_flags = address + layout->gc_flags;
            walk->gc_counts = address + counts * WORD;
            walk->barriers = barriers;
            walk->ractor_heap = is_per_ractor ? offset : 0;
            locate_cause(ruby->vm);
            return;
        }
    }
}
