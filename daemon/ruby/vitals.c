#include "ruby/vitals.h"

#include "ruby/object.h"

#define WORD           sizeof(uint64_t)
#define OBJSPACE_WORDS 512
#define MAX_SLOT_SIZE  4096
// From the minor count on, in the object space's profile.
enum {
    MINOR_COUNT,
    MAJOR_COUNT,
    PROFILE_WORDS = (UINT8_MAX + 1) / WORD
};

bool ruby_is_gc_count(uint64_t count, uint64_t minor, uint64_t major)
{
    return count + 1 - (minor + major) <= 2;
}

static int64_t count_threads(const struct ruby *ruby)
{
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool is_whole = ruby_list_ractors(ruby, ractors);

    for (guint i = 0; is_whole && i < ractors->len; i++)
        is_whole = ruby_list_threads(ruby, &g_array_index(ractors, struct ruby_ractor, i), threads);
    return is_whole ? (int64_t)threads->len : -1;
}

// Objects that were freed, or only wait for a finalizer. `counts` is the minor count among `words`.
static uint64_t count_dead(const struct heap_layout *heap, const uint64_t *words, size_t counts)
{
    uint64_t dead = (heap->freed ? words[counts + heap->freed / WORD] : 0) +
                    (heap->final ? words[counts - heap->final / WORD] : 0);

    for (size_t i = 0; i < heap->pool_count; i++) {
        const uint64_t *pool = &words[(heap->pools + i * heap->pool_size) / WORD];

        dead += (heap->pool_freed ? pool[heap->pool_freed / WORD] : 0) +
                (heap->pool_final ? pool[heap->pool_final / WORD] : 0);
    }
    return dead;
}

// Live slots are the difference of counters that move fast, so all come from one read.
static void read_pools(const struct ruby *ruby, struct ruby_vitals *vitals)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const struct heap_layout *heap = &layout->heap;
    const uint64_t object_space = ruby->vm->walk.gc_flags - layout->gc_flags;
    const uint64_t counts = ruby->vm->walk.gc_counts - object_space;
    const size_t pools_end = heap->pools + heap->pool_count * heap->pool_size;
    uint64_t words[OBJSPACE_WORDS];
    const bool has_dead = (heap->freed || heap->pool_freed) && counts >= pools_end &&
                          counts + heap->freed + WORD <= sizeof(words);
    uint64_t slots = 0;
    uint16_t smaller = RUBY_SHORT_OBJECT - 1;

    if (!memory_read(&ruby->memory, object_space, words,
                     has_dead ? counts + heap->freed + WORD : pools_end))
        return;
    uint64_t allocations = heap->allocations ? words[heap->allocations / WORD] : 0;
    for (size_t i = 0; i < heap->pool_count; i++) {
        const uint64_t *pool = &words[(heap->pools + i * heap->pool_size) / WORD];

        // Each pool starts with the size of its slots, which proves the table.
        const uint16_t size = (uint16_t)pool[0];
        if (heap->pool_count > 1 && (size <= smaller || size > MAX_SLOT_SIZE || size % WORD))
            return;
        smaller = size;
        slots += pool[heap->slots / WORD] + (heap->tomb_slots ? pool[heap->tomb_slots / WORD] : 0);
        allocations += heap->pool_allocations ? pool[heap->pool_allocations / WORD] : 0;
    }
    vitals->heap_slots = (int64_t)slots;
    vitals->allocations = (int64_t)allocations;
    if (!has_dead)
        return;

    const uint64_t live = allocations - count_dead(heap, words, counts / WORD);
    if (live <= slots)
        vitals->live_slots = (int64_t)live;
}

static void read_collections(const struct ruby *ruby, struct ruby_vitals *vitals)
{
    const struct heap_layout *heap = &ruby->vm->layout->heap;
    uint64_t words[PROFILE_WORDS];

    if (!memory_read(&ruby->memory, ruby->vm->walk.gc_counts, words,
                     MAX(MAX(heap->time, heap->sweep_time), MAJOR_COUNT * WORD) + WORD))
        return;
    vitals->minor_collections = (int64_t)words[MINOR_COUNT];
    vitals->major_collections = (int64_t)words[MAJOR_COUNT];
    if (heap->time &&
        ruby_is_gc_count(words[heap->count / WORD], words[MINOR_COUNT], words[MAJOR_COUNT]))
        vitals->gc_time_ns = (int64_t)(words[heap->time / WORD] +
                                       (heap->sweep_time ? words[heap->sweep_time / WORD] : 0));
}

struct ruby_vitals ruby_vitals_read_heap(const struct ruby *ruby)
{
    const struct ruby_vm *vm = ruby->vm;
    struct ruby_vitals vitals = {-1, -1, -1, -1, -1, -1, -1};

    if (vm && vm->walk.gc_counts && ruby_layout_is_exact(vm->layout, &vm->version)) {
        read_pools(ruby, &vitals);
        read_collections(ruby, &vitals);
    }
    return vitals;
}

struct ruby_vitals ruby_vitals_read(const struct ruby *ruby)
{
    struct ruby_vitals vitals = ruby_vitals_read_heap(ruby);

    if (ruby->vm)
        vitals.threads = count_threads(ruby);
    return vitals;
}

struct counter_layout ruby_vitals_locate(const struct ruby *ruby)
{
    const struct walk_layout *walk = &ruby->vm->walk;
    const struct heap_layout *heap = &ruby->vm->layout->heap;
    const uint64_t object_space = walk->gc_flags - ruby->vm->layout->gc_flags;
    struct counter_layout counters = {.gc_counts = walk->gc_counts,
                                      .gc_flags = walk->gc_flags,
                                      .gc_running_bit = walk->gc_running_bit};
    const struct ruby_vitals vitals = ruby_vitals_read_heap(ruby);

    if (vitals.allocations >= 0) {
        counters.allocations =
            object_space +
            (heap->allocations ? heap->allocations : heap->pools + heap->pool_allocations);
        counters.pool_count = heap->allocations ? 1 : heap->pool_count;
        counters.pool_size = heap->pool_size;
    }
    // Where each Ractor has a heap, the main one's clock leaves the others' pauses out, and counts
    // the CPU time that they use during its own.
    if (vitals.gc_time_ns >= 0 && !walk->ractor_heap) {
        counters.gc_ns[0] = walk->gc_counts + heap->time;
        counters.gc_ns[1] = heap->sweep_time ? walk->gc_counts + heap->sweep_time : 0;
    }
    return counters;
}
