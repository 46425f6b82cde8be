#include "ruby/code_cache.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "bpf/walk/identity.h"
#include "process/shared_pages.h"
#include "process/shortage.h"
#include "ruby/code.h"

#define INITIAL_SLOTS   64
#define OWNER_KEY_BYTES 24 // in a GHashTable
#define MIN_TRIM_AGE_NS (180 * NS_PER_SECOND)
#define LOAN_BITS       20
#define LOANS_A_STEP    4096 // by which a fork's set of them grows

// Naming a sample is mostly waiting for memory. So the table is open-addressed, which lets a whole
// stack's slots be prefetched, and a slot holds the answer for the call that it was last seen at.
struct slot {
    uint64_t identity;
    struct code *code;              // NULL in a free slot
    const struct frame *last_frame; // NULL unless that is all there is to know
    uint32_t last_pc;
    uint32_t loan : LOAN_BITS; // its number among those that forks have borrowed; or 0
    uint32_t used : 1;         // since the last trim
};

struct code_cache {
    struct code_caches *caches;
    const struct ruby *ruby;
    struct slot *slots;
    size_t capacity; // a power of two
    size_t count;
    size_t bytes;
    size_t kept_count; // by the last trim
    int64_t trimmed_ns;
    struct class_cache *owners;
    struct name_parts parts;
    size_t counted_parts; // of their bytes
    struct code_cache *parent;
    uint64_t inherited_serial;
    GHashTable *inherited_owners; // the keys of the classes that have the parent's name here too
    uint64_t *proven_loans;       // a bit for each of the parent's that is known to hold here too
    uint32_t proven_loan_bits;
    uint32_t last_loan; // of its own
    bool is_parent;
};

struct code_caches {
    GHashTable *all;
    size_t max_bytes;
    size_t bytes;
    GPtrArray *replaced; // kept until the next sample, as the current one may show them
};

struct code_caches *code_caches_new(size_t max_bytes)
{
    struct code_caches *caches = g_new(struct code_caches, 1);

    *caches = (struct code_caches){
        .all = g_hash_table_new(NULL, NULL),
        .max_bytes = max_bytes,
        .replaced = g_ptr_array_new_with_free_func((GDestroyNotify)code_free),
    };
    return caches;
}

void code_caches_free(struct code_caches *caches)
{
    g_hash_table_unref(caches->all);
    g_ptr_array_unref(caches->replaced);
    g_free(caches);
}

size_t code_caches_bytes(const struct code_caches *caches)
{
    return caches->bytes;
}

static void count_bytes(struct code_cache *cache, ssize_t change)
{
    cache->bytes += (size_t)change;
    cache->caches->bytes += (size_t)change;
}

struct code_cache *code_cache_new(struct code_caches *caches, const struct ruby *ruby)
{
    struct code_cache *cache = g_new(struct code_cache, 1);

    *cache = (struct code_cache){
        .caches = caches,
        .ruby = ruby,
        .slots = g_new0(struct slot, INITIAL_SLOTS),
        .capacity = INITIAL_SLOTS,
        .trimmed_ns = clock_now_ns(),
        .owners = class_cache_new(),
        .inherited_owners = g_hash_table_new(NULL, NULL),
    };
    g_hash_table_add(caches->all, cache);
    return cache;
}

static void disown(void *key, void *value G_GNUC_UNUSED, void *parent)
{
    struct code_cache *cache = key;

    if (cache->parent == parent)
        cache->parent = NULL;
}

void code_cache_free(struct code_cache *cache)
{
    if (!cache)
        return;
    g_hash_table_remove(cache->caches->all, cache);
    if (cache->is_parent)
        g_hash_table_foreach(cache->caches->all, disown, cache);
    count_bytes(cache, -(ssize_t)cache->bytes);
    for (size_t i = 0; i < cache->capacity; i++)
        g_clear_pointer(&cache->slots[i].code, code_free);
    g_free(cache->slots);
    class_cache_free(cache->owners);
    g_hash_table_unref(cache->inherited_owners);
    g_free(cache->proven_loans);
    name_parts_clear(&cache->parts);
    g_free(cache);
}

static void forget_loans(struct code_cache *cache)
{
    count_bytes(cache, -(ssize_t)(cache->proven_loan_bits / CHAR_BIT));
    g_clear_pointer(&cache->proven_loans, g_free);
    cache->proven_loan_bits = 0;
}

void code_cache_set_parent(struct code_cache *cache, struct code_cache *parent)
{
    forget_loans(cache);
    cache->parent = parent;
    cache->inherited_serial = 0;
    parent->is_parent = true;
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

// Frees what has not been used since the last time.
static void trim(struct code_cache *cache)
{
    size_t capacity = INITIAL_SLOTS;

    for (size_t i = 0; i < cache->capacity; i++) {
        struct slot *slot = &cache->slots[i];
        if (slot->code && !slot->used) {
            count_bytes(cache, -(ssize_t)slot->code->bytes);
            cache->count--;
            g_clear_pointer(&slot->code, code_free);
        }
        slot->used = 0;
    }
    count_bytes(cache, -(ssize_t)cache->counted_parts);
    cache->counted_parts = 0;
    name_parts_clear(&cache->parts);
    count_bytes(cache, -(ssize_t)g_hash_table_size(cache->inherited_owners) * OWNER_KEY_BYTES);
    g_hash_table_remove_all(cache->inherited_owners);
    forget_loans(cache);
    while (capacity < 4 * cache->count && capacity < cache->capacity)
        capacity *= 2;
    rebuild(cache, capacity);
    cache->kept_count = cache->count;
    cache->trimmed_ns = clock_now_ns();
}

// Nothing says when a process frees code, so one that keeps making more would fill the limit with
// dead names. A warm application's cache stops growing, and so keeps even its rare names.
static bool is_due_for_trim(const struct code_cache *cache)
{
    return cache->count > cache->kept_count + cache->kept_count / 4 &&
           clock_now_ns() - cache->trimmed_ns >= MIN_TRIM_AGE_NS;
}

static const void *family_of(const struct code_cache *cache)
{
    return cache->ruby->memory.account ? (const void *)cache->ruby->memory.account : cache;
}

static void trim_largest_family(struct code_caches *caches)
{
    g_autoptr(GHashTable) sizes = g_hash_table_new(NULL, NULL);
    g_autoptr(GList) all = g_hash_table_get_keys(caches->all);
    const void *largest = NULL;
    size_t most = 0;

    for (const GList *link = all; link; link = link->next) {
        const struct code_cache *cache = link->data;
        const size_t size =
            GPOINTER_TO_SIZE(g_hash_table_lookup(sizes, family_of(cache))) + cache->bytes;

        g_hash_table_insert(sizes, (void *)family_of(cache), GSIZE_TO_POINTER(size));
        largest = size > most ? family_of(cache) : largest;
        most = MAX(most, size);
    }
    for (const GList *link = all; link; link = link->next) {
        if (family_of(link->data) == largest)
            trim(link->data);
    }
}

static bool may_borrow(const struct code_cache *cache, const struct raw_frame *raw)
{
    return cache->parent && raw->entry && !(raw->identity & IDENTITY_ERA_MASK);
}

static void prefetch(const struct code_cache *cache, const struct raw_sample *sample)
{
    for (const struct raw_frame *raw = sample->frames; raw < sample->frames + sample->depth;
         raw++) {
        const struct code_cache *first = may_borrow(cache, raw) ? cache->parent : cache;

        __builtin_prefetch(&first->slots[raw->identity & (first->capacity - 1)]);
    }
    for (uint32_t bit = 0; bit < MIN(cache->proven_loan_bits, LOANS_A_STEP); bit += 512)
        __builtin_prefetch(&cache->proven_loans[bit / 64]);
}

void code_cache_prepare(struct code_cache *cache, const struct raw_sample *sample)
{
    struct code_caches *caches = cache->caches;

    if (caches->replaced->len)
        g_ptr_array_set_size(caches->replaced, 0);
    if (is_due_for_trim(cache))
        trim(cache);
    if (caches->bytes > caches->max_bytes) {
        log_debug("names take %zu KiB; the largest families give way", caches->bytes >> 10);
        while (caches->bytes > caches->max_bytes / 4 * 3)
            trim_largest_family(caches);
    }
    prefetch(cache, sample);
}

static struct slot *store(struct code_cache *cache, uint64_t identity, struct code *code)
{
    if (2 * cache->count >= cache->capacity)
        rebuild(cache, 2 * cache->capacity);

    struct slot *slot = find_slot(cache, identity);
    if (slot->code) {
        count_bytes(cache, -(ssize_t)slot->code->bytes);
        g_ptr_array_add(cache->caches->replaced, slot->code);
    } else {
        cache->count++;
    }
    count_bytes(cache, code->bytes);
    *slot = (struct slot){.identity = identity, .code = code};
    return slot;
}

// NULL if it cannot be read.
static struct slot *read_slot(struct code_cache *cache, const struct raw_frame *raw)
{
    struct read_work work;

    if (!read_work_begin(&work, cache->ruby->memory.account))
        return NULL;

    struct code *code = code_read(cache->ruby, cache->owners, &cache->parts, raw);
    count_bytes(cache, (ssize_t)(cache->parts.bytes - cache->counted_parts));
    cache->counted_parts = cache->parts.bytes;
    read_work_end(&work);
    return code ? store(cache, raw->identity, code) : NULL;
}

static bool prove_inheritance(struct code_cache *cache, const struct code *code)
{
    const struct memory *memory = &cache->ruby->memory;
    const uint64_t address = code->definition + cache->ruby->vm->layout->definition_serial;

    if (memory_word(memory, address) != code->serial ||
        !shared_pages_include(memory->pid, cache->parent->ruby->memory.pid, address))
        return false;
    cache->inherited_serial = code->serial;
    return true;
}

// A class that was anonymous at the fork may since have got one name there and another here, and no
// serial number tells of that. But a name never changes, so one look settles each class.
static bool has_same_owner(struct code_cache *cache, const struct code *code)
{
    void *key = GSIZE_TO_POINTER(code->owner_key);

    if (!code->named_owner || g_hash_table_contains(cache->inherited_owners, key))
        return true;
    if (!code_has_owner_in(code, cache->ruby))
        return false;
    g_hash_table_add(cache->inherited_owners, key);
    count_bytes(cache, OWNER_KEY_BYTES);
    return true;
}

static void note_loan(struct code_cache *cache, struct slot *slot)
{
    if (!slot->loan && cache->parent->last_loan < (1U << LOAN_BITS) - 1)
        slot->loan = ++cache->parent->last_loan;
    if (!slot->loan)
        return;
    if (slot->loan >= cache->proven_loan_bits) {
        const uint32_t bits = (slot->loan / LOANS_A_STEP + 1) * LOANS_A_STEP;
        const size_t added = (bits - cache->proven_loan_bits) / CHAR_BIT;

        cache->proven_loans = g_realloc(cache->proven_loans, bits / CHAR_BIT);
        memset(cache->proven_loans + cache->proven_loan_bits / 64, 0, added);
        cache->proven_loan_bits = bits;
        count_bytes(cache, (ssize_t)added);
    }
    cache->proven_loans[slot->loan / 64] |= UINT64_C(1) << slot->loan % 64;
}

// The parent's slot for it, if that is proven to hold for this process too.
static struct slot *borrow_slot(struct code_cache *cache, const struct raw_frame *raw)
{
    if (!may_borrow(cache, raw))
        return NULL;

    struct slot *slot = find_slot(cache->parent, raw->identity);
    if (!slot->code || slot->identity != raw->identity)
        slot = read_slot(cache->parent, raw);
    if (!slot || !slot->code->serial ||
        (slot->code->serial > cache->inherited_serial && !prove_inheritance(cache, slot->code)) ||
        !has_same_owner(cache, slot->code))
        return NULL;
    note_loan(cache, slot);
    return slot;
}

// The same where this process has borrowed it before, which takes no look beyond the slot.
static struct slot *borrow_slot_again(const struct code_cache *cache, const struct raw_frame *raw)
{
    struct slot *slot = may_borrow(cache, raw) ? find_slot(cache->parent, raw->identity) : NULL;

    return slot && slot->code && slot->identity == raw->identity &&
                   slot->loan < cache->proven_loan_bits &&
                   cache->proven_loans[slot->loan / 64] >> slot->loan % 64 & 1
               ? slot
               : NULL;
}

static struct named_frame name_from(struct slot *slot, const struct raw_frame *raw, bool has_pc)
{
    struct code *code = slot->code;

    slot->used = 1;
    if (slot->last_frame && slot->last_pc == raw->pc && has_pc)
        return (struct named_frame){.frame = slot->last_frame};
    if (!code->function)
        return (struct named_frame){.is_torn = true};

    const struct frame *frame = has_pc ? code_frame_at(code, raw->pc) : code_first_frame(code);
    if (has_pc && !code->replaces_caller && !code->is_anonymous) {
        slot->last_frame = frame;
        slot->last_pc = raw->pc;
    }
    return (struct named_frame){
        .frame = frame, .replaces_caller = code->replaces_caller, .may_change = code->is_anonymous};
}

struct named_frame code_cache_name(struct code_cache *cache, const struct raw_frame *raw,
                                   int64_t time_ns, bool has_pc)
{
    struct raw_frame late;

    if (raw->kind != RAW_FRAME_CODE) {
        late = *raw;
        if (raw->kind != RAW_FRAME_UNREADABLE || !code_identify_late(cache->ruby, &late))
            return (struct named_frame){.is_torn = raw->kind == RAW_FRAME_TORN};
        raw = &late;
    }

    struct slot *slot = borrow_slot_again(cache, raw);
    if (slot)
        return name_from(slot, raw, has_pc);
    slot = find_slot(cache, raw->identity);
    if (slot->code && slot->identity != raw->identity &&
        code_outlasts_era(slot->code, cache->ruby, cache->owners, raw))
        slot->identity = raw->identity;
    if (slot->code && slot->identity == raw->identity) {
        struct slot *fresh =
            !slot->last_frame && code_has_gained_name(slot->code, cache->ruby, time_ns)
                ? read_slot(cache, raw)
                : NULL;
        return name_from(fresh ? fresh : slot, raw, has_pc);
    }
    slot = borrow_slot(cache, raw);

    const unsigned mark = shortage_mark();
    if (!slot)
        slot = read_slot(cache, raw);
    return slot ? name_from(slot, raw, has_pc)
                : (struct named_frame){.shortage = shortage_since(mark)};
}
