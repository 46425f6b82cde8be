// --max-memory. Whatever may take much memory claims it here first. Safe on any thread.
//
// The rest of the daemon, such as its caches of names, claims nothing: it is measured, as the part
// of the resident memory that no claim explains. Requests get what is left, less a reserve for what
// sampling and history may need next.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#define MEMORY_BUDGET_DEFAULT (INT64_C(256) << 20)
#define MEMORY_BUDGET_MINIMUM (INT64_C(64) << 20)

// One owner's part. It starts as {0}, and one thread at a time may use it.
typedef struct memory_claim {
    int64_t bytes;
    int64_t ahead; // the part of those that may not be in use yet
} memory_claim_t;

// Frees one thing that can be done without. False if there is none.
typedef bool memory_reclaim_fn(void *data);

// Until this is called, every claim is granted. Call it before starting a thread.
void memory_budget_set(int64_t bytes);
// MEMORY_BUDGET_DEFAULT if none was set.
int64_t memory_budget_limit(void);
// What limits that were chosen for the default are to be multiplied by: at most 1.
double memory_budget_scale(void);
int64_t memory_budget_claimed(void);
// False if a claim of this size would fail even with no other.
bool memory_budget_could_grant(int64_t bytes);
// It is called when memory is short, by one thread at a time, and never after it was replaced. NULL
// for none.
void memory_budget_set_reclaimer(memory_reclaim_fn *reclaim, void *data);

// Makes the claim `bytes` in all. If the increase is not free, it has the reclaimer make room. It
// waits for no other claim to end: it fails, with ERROR_NO_ROOM.
bool memory_claim_resize(struct memory_claim *claim, int64_t bytes, GError **error);
// The same for an owner that already holds `used` bytes, and is about to need `ahead` more.
bool memory_claim_extend(struct memory_claim *claim, int64_t used, int64_t ahead, GError **error);
// The same for work that is under way, which may use half of the reserve. Room is made on another
// thread, so the sampler's may call it.
bool memory_claim_stretch(struct memory_claim *claim, int64_t used, int64_t ahead, GError **error);
// For sampling and history, which are never refused. Room is made on another thread.
void memory_claim_force(struct memory_claim *claim, int64_t bytes);
// Takes up to `used` bytes out of `claim`, as a claim of their own.
struct memory_claim memory_claim_split(struct memory_claim *claim, int64_t used);
void memory_claim_clear(struct memory_claim *claim);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(memory_claim_t, memory_claim_clear)
