#include "ruby/vitals.h"

#include "ruby/object.h"

#define WORD           sizeof(uint64_t)
#define MAX_LIST_NODES 32768
#define MAX_RACTORS    1024
#define RACTOR_SIZE    1024 // at most
#define VM_RACTORS     8
#define VM_MAIN_RACTOR 32
#define OBJSPACE_WORDS 256
// From the minor count on, in the object space's profile.
enum {
    MINOR_COUNT,
    MAJOR_COUNT,
    TOTAL_COUNT = 7,
    PROFILE_WORDS = 12
};

// The other nodes of a circular list, or -1 if it changed under us. If one lies in a Ractor, it is
// the list's head, and `head_offset` is set to where.
static int64_t count_others(const struct ruby *ruby, uint64_t start, uint64_t ractor,
                            uint64_t *head_offset)
{
    uint64_t node = start;

    for (int64_t count = 0; count < MAX_LIST_NODES && walk_is_pointer(node); count++) {
        node = memory_word(&ruby->memory, node);
        if (node == start)
            return count;
        if (head_offset && node - ractor < MIN(*head_offset, RACTOR_SIZE))
            *head_offset = node - ractor;
    }
    return -1;
}

// A thread starts with its node in its Ractor's list, and the main Ractor is first in the VM's.
// That gives both offsets that the other Ractors' lists need.
static int64_t count_threads(const struct ruby *ruby)
{
    const uint64_t ractors = ruby->vm->walk.vm + VM_RACTORS;
    const uint64_t main_ractor = memory_word(&ruby->memory, ruby->vm->walk.vm + VM_MAIN_RACTOR);
    uint64_t head_offset = UINT64_MAX;
    int64_t threads = count_others(ruby, ruby_vm_main_thread(ruby), main_ractor, &head_offset);

    if (!ruby->vm->layout->has_ractors || threads < 0)
        return threads;
    uint64_t node = memory_word(&ruby->memory, ractors);
    const uint64_t node_offset = node - main_ractor;
    for (int i = 0; i < MAX_RACTORS && threads < MAX_LIST_NODES; i++) {
        node = memory_word(&ruby->memory, node);
        if (node == ractors)
            return threads;
        const int64_t more = count_others(ruby, node - node_offset + head_offset, 0, NULL);
        if (more < 0)
            break;
        threads += more;
    }
    return -1;
}

static void read_pools(const struct ruby *ruby, struct ruby_vitals *vitals)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const struct heap_layout *heap = &layout->heap;
    uint64_t words[OBJSPACE_WORDS];
    uint64_t slots = 0;

    if (!memory_read(&ruby->memory, ruby->vm->walk.gc_flags - layout->gc_flags, words,
                     heap->pools + heap->pool_count * heap->pool_size))
        return;
    uint64_t allocations = heap->allocations ? words[heap->allocations / WORD] : 0;
    for (size_t i = 0; i < heap->pool_count; i++) {
        const uint64_t *pool = &words[(heap->pools + i * heap->pool_size) / WORD];

        // Each pool starts with the size of its slots, which proves the table.
        if (heap->pool_count > 1 && (uint16_t)pool[0] != RUBY_SMALLEST_SLOT << i)
            return;
        slots += pool[heap->slots / WORD] + (heap->tomb_slots ? pool[heap->tomb_slots / WORD] : 0);
        allocations += heap->pool_allocations ? pool[heap->pool_allocations / WORD] : 0;
    }
    vitals->heap_slots = (int64_t)slots;
    vitals->allocations = (int64_t)allocations;
}

static void read_collections(const struct ruby *ruby, struct ruby_vitals *vitals)
{
    const struct heap_layout *heap = &ruby->vm->layout->heap;
    uint64_t words[PROFILE_WORDS];

    if (!memory_read(&ruby->memory, ruby->vm->walk.gc_counts, words, sizeof(words)))
        return;
    vitals->minor_collections = (int64_t)words[MINOR_COUNT];
    vitals->major_collections = (int64_t)words[MAJOR_COUNT];
    if (heap->time && words[TOTAL_COUNT] - (words[MINOR_COUNT] + words[MAJOR_COUNT]) <= 1)
        vitals->gc_time_ns = (int64_t)(words[heap->time / WORD] +
                                       (heap->sweep_time ? words[heap->sweep_time / WORD] : 0));
}

static struct ruby_vitals read_heap(const struct ruby *ruby)
{
    const struct ruby_vm *vm = ruby->vm;
    struct ruby_vitals vitals = {-1, -1, -1, -1, -1, -1};

    if (vm && vm->walk.gc_counts && ruby_layout_is_exact(vm->layout, &vm->version)) {
        read_pools(ruby, &vitals);
        read_collections(ruby, &vitals);
    }
    return vitals;
}

struct ruby_vitals ruby_vitals_read(const struct ruby *ruby)
{
    struct ruby_vitals vitals = read_heap(ruby);

    if (ruby->vm)
        vitals.threads = count_threads(ruby);
    return vitals;
}

struct counter_layout ruby_vitals_locate(const struct ruby *ruby)
{
    const struct walk_layout *walk = &ruby->vm->walk;
    const struct heap_layout *heap = &ruby->vm->layout->heap;
    const uint64_t object_space = walk->gc_flags - ruby->vm->layout->gc_flags;
    struct counter_layout counters = {.gc_counts = walk->gc_counts, .gc_flags = walk->gc_flags};
    const struct ruby_vitals vitals = read_heap(ruby);

    if (vitals.allocations >= 0) {
        counters.allocations =
            object_space +
            (heap->allocations ? heap->allocations : heap->pools + heap->pool_allocations);
        counters.pool_count = heap->allocations ? 1 : heap->pool_count;
        counters.pool_size = heap->pool_size;
    }
    if (vitals.gc_time_ns >= 0) {
        counters.gc_ns[0] = walk->gc_counts + heap->time;
        counters.gc_ns[1] = heap->sweep_time ? walk->gc_counts + heap->sweep_time : 0;
    }
    return counters;
}
