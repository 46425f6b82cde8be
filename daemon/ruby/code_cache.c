#include "ruby/code_cache.h"

#include "base/clock.h"
#include "bpf/walk/identity.h"
#include "ruby/code.h"

#define INITIAL_SLOTS   64
#define MAX_CACHE_BYTES (8U << 20)
// One thread names all processes' frames. Past a burst, each may use only a part of its time.
#define READING_BURST_NS (NS_PER_SECOND / 2)
#define READING_PARTS    4
// Longer than any sample waits for a drain that is on time.
#define LATE_NS (3 * NS_PER_SECOND / 2)

// Naming a sample is mostly waiting for memory. So the table is open-addressed, which lets a whole
// stack's slots be prefetched, and a slot holds the answer for the call that it was last seen at.
struct slot {
    uint64_t identity;
    struct code *code;              // NULL in a free slot
    const struct frame *last_frame; // NULL unless that is all there is to know
    uint32_t last_pc;
    bool used; // since the last trim
};

struct code_cache {
    struct slot *slots;
    size_t capacity; // a power of two
    size_t count;
    size_t bytes;
    GPtrArray *replaced; // kept until the next trim, as the current sample may show them
    struct class_cache *owners;
    int64_t paid_ns; // when the time spent on reading will have been earned
};

struct code_cache *code_cache_new(void)
{
    struct code_cache *cache = g_new0(struct code_cache, 1);

    cache->capacity = INITIAL_SLOTS;
    cache->slots = g_new0(struct slot, cache->capacity);
    cache->replaced = g_ptr_array_new_with_free_func((GDestroyNotify)code_free);
    cache->owners = class_cache_new();
    return cache;
}

void code_cache_free(struct code_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < cache->capacity; i++)
        g_clear_pointer(&cache->slots[i].code, code_free);
    g_free(cache->slots);
    class_cache_free(cache->owners);
    g_ptr_array_unref(cache->replaced);
    g_free(cache);
}

// The slot that holds the identity, of whatever era, or else the free one where it belongs.
static struct slot *find_slot(const struct code_cache *cache, uint64_t identity)
{
    for (size_t at = identity;; at++) {
        struct slot *slot = &cache->slots[at & (cache->capacity - 1)];
        if (!slot->code || ((slot->identity ^ identity) & IDENTITY_HASH_MASK) == 0)
            return slot;
    }
}

static void rebuild(struct code_cache *cache, size_t capacity)
{
    g_autofree struct slot *old = cache->slots;
    const size_t old_capacity = cache->capacity;

    cache->capacity = capacity;
    cache->slots = g_new0(struct slot, capacity);
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].code)
            *find_slot(cache, old[i].identity) = old[i];
    }
}

// Leaves holes in the runs of slots, so the table must be rebuilt afterwards.
static void evict_unused(struct code_cache *cache)
{
    for (size_t i = 0; i < cache->capacity; i++) {
        struct slot *slot = &cache->slots[i];
        if (slot->code && !slot->used) {
            cache->bytes -= slot->code->bytes;
            cache->count--;
            g_clear_pointer(&slot->code, code_free);
        }
        slot->used = false;
    }
}

void code_cache_prepare(struct code_cache *cache, const struct raw_sample *sample)
{
    if (cache->replaced->len)
        g_ptr_array_set_size(cache->replaced, 0);
    if (cache->bytes > MAX_CACHE_BYTES) {
        while (cache->bytes > MAX_CACHE_BYTES / 2)
            evict_unused(cache);
        rebuild(cache, cache->capacity);
    }
    for (uint32_t i = 0; i < sample->depth; i++)
        __builtin_prefetch(&cache->slots[sample->frames[i].identity & (cache->capacity - 1)]);
}

static struct slot *store(struct code_cache *cache, uint64_t identity, struct code *code)
{
    if (2 * cache->count >= cache->capacity)
        rebuild(cache, 2 * cache->capacity);

    struct slot *slot = find_slot(cache, identity);
    if (slot->code) {
        cache->bytes -= slot->code->bytes;
        g_ptr_array_add(cache->replaced, slot->code);
    } else {
        cache->count++;
    }
    cache->bytes += code->bytes;
    *slot = (struct slot){.identity = identity, .code = code};
    return slot;
}

static struct code *read_within_budget(struct code_cache *cache, const struct ruby *ruby,
                                       const struct raw_frame *raw, int64_t time_ns)
{
    const int64_t now_ns = clock_now_ns();

    if (cache->paid_ns - now_ns > READING_PARTS * READING_BURST_NS)
        return NULL;

    // Time spent waiting for a CPU counts only once samples pile up.
    const clockid_t clock = now_ns - time_ns > LATE_NS ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
    const int64_t before_ns = clock_read_ns(clock);
    struct code *code = code_read(ruby, cache->owners, raw);
    cache->paid_ns =
        MAX(cache->paid_ns, now_ns) + READING_PARTS * (clock_read_ns(clock) - before_ns);
    return code;
}

struct named_frame code_cache_name(struct code_cache *cache, const struct ruby *ruby,
                                   const struct raw_frame *raw, int64_t time_ns, bool has_pc)
{
    struct slot *slot = find_slot(cache, raw->identity);

    if (slot->code && slot->identity != raw->identity &&
        code_outlasts_era(slot->code, ruby, cache->owners, raw))
        slot->identity = raw->identity;

    const bool is_known = slot->code && slot->identity == raw->identity;
    if (is_known) {
        slot->used = true;
        if (slot->last_frame && slot->last_pc == raw->pc && has_pc)
            return (struct named_frame){.frame = slot->last_frame};
    }
    if (!is_known || code_has_gained_name(slot->code, ruby, time_ns)) {
        struct code *fresh = read_within_budget(cache, ruby, raw, time_ns);
        if (fresh)
            slot = store(cache, raw->identity, fresh);
        else if (!is_known)
            return (struct named_frame){0};
    }
    struct code *code = slot->code;
    if (!code->function)
        return (struct named_frame){.is_torn = true};

    const struct frame *frame = has_pc ? code_frame_at(code, raw->pc) : code_first_frame(code);
    if (has_pc && !code->replaces_caller && !code->is_anonymous) {
        slot->last_frame = frame;
        slot->last_pc = raw->pc;
    }
    return (struct named_frame){.frame = frame, .replaces_caller = code->replaces_caller};
}
