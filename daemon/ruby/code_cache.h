// The named code of processes, by identity (bpf/walk/identity.h), so that no entry can go stale.
//
// Each process has a cache of its own. Identities cannot simply be shared with its forks: two of
// them count their methods on from the same number and allocate at the same addresses, so that
// different methods which they make after the fork can have equal identities.
//
// But a method that is older than the fork is the parent's own, and is named once for all workers:
// it is read from the parent, into the parent's cache. A fork uses such an entry only up to a
// serial number that it is proven to have inherited. The proof is a definition with that number on
// a page that the two processes still share. Serial numbers only grow, so it covers every earlier
// method too, and a few proofs serve for a whole application.
//
// All caches together have one limit. The family that holds most gives way first. Below that, a
// cache that keeps growing drops the names that it has not used for some minutes.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "profile/frame.h"
#include "ruby/vm.h"

#define CODE_CACHES_DEFAULT_BYTES (64U << 20)

// It must outlive its caches. One thread may use them all.
struct code_caches;
struct code_cache;

struct named_frame {
    const struct frame *frame; // borrowed; NULL if it is torn or gone, or in a shortage
    bool is_torn;
    bool replaces_caller; // a rescue or ensure clause
    bool may_change;      // its class has no name yet
    int shortage;         // the errno value that kept it from being read, or 0
};

struct code_caches *code_caches_new(size_t max_bytes);
void code_caches_free(struct code_caches *caches);
size_t code_caches_bytes(const struct code_caches *caches);

// `ruby` must outlive it. The caches that have the same account there are one family.
struct code_cache *code_cache_new(struct code_caches *caches, const struct ruby *ruby);
void code_cache_free(struct code_cache *cache);
// Either may be freed first.
void code_cache_set_parent(struct code_cache *cache, struct code_cache *parent);

// Comes before each sample. It keeps the caches within their size, so it may free any earlier
// frame.
void code_cache_prepare(struct code_cache *cache, const struct raw_sample *sample);
// Without `has_pc`, the frame has its code's first line.
struct named_frame code_cache_name(struct code_cache *cache, const struct raw_frame *raw,
                                   int64_t time_ns, bool has_pc);
