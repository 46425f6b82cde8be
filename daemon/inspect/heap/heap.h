// What fills a process's heap, and who holds it. A reading needs only the right to read that
// process's memory, and never stops it. It is slow and can stall, so the daemon leaves it to a
// worker (in_worker.h).
#pragma once

#include "base/sink.h"
#include "profile/profile.h"
#include "ruby/vm.h"

#define HEAP_DEFAULT_PATHS 100000
// What a reading with holders needs, however small the heap.
#define HEAP_BYTES_BESIDES (INT64_C(4) << 20)

struct heap_options {
    int64_t memory_limit; // of the reading's own, in bytes; past it there are no holders
    uint32_t max_paths;   // past it, the smallest holders are folded together
    bool skips_holders;
};

struct heap_amount {
    int64_t count;
    int64_t bytes;
};

static inline void heap_amount_add(struct heap_amount *sum, struct heap_amount amount)
{
    sum->count += amount.count;
    sum->bytes += amount.bytes;
}

// The whole of a process's memory, in bytes.
struct heap_accounts {
    int64_t resident;
    int64_t swapped;
    int64_t files; // the part of `resident` that is mapped from files, or shared
    int64_t data;  // live objects, but for the next
    int64_t code;
    int64_t garbage;
    int64_t unheld; // has survived a collection, and no holder was found
    int64_t free_slots;
};

typedef struct heap_reading {
    // Each stack is a path of holders with a class for its leaf. The only label is `class`.
    struct profile *profile;
    struct heap_accounts accounts;
    bool has_holders;
} heap_reading_t;

bool heap_reading_take(const struct ruby *ruby, const struct heap_options *options,
                       struct heap_reading *reading, GError **error);
void heap_reading_clear(struct heap_reading *reading);
// The change from `before` to `after`, without the paths that stayed as they were.
struct heap_reading heap_reading_growth(const struct heap_reading *before,
                                        const struct heap_reading *after);
// Adds its rows and comments to a profile of several processes. `process` has this one's labels.
void heap_reading_add_to(const struct heap_reading *reading, const struct labels *process,
                         const struct label_filter *filter, struct profile *profile);
// What is left of the process's memory: C's own, thread stacks and what malloc has not given back.
int64_t heap_accounts_rest(const struct heap_accounts *accounts);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(heap_reading_t, heap_reading_clear)
