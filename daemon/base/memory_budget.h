// --max-memory. Whatever may take much memory claims it here first. Safe on any thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#define MEMORY_BUDGET_DEFAULT (INT64_C(256) << 20)

// One owner's part. It starts as {0}, and one thread at a time may use it.
typedef struct memory_claim {
    int64_t bytes;
} memory_claim_t;

// Until this is called, every claim is granted.
void memory_budget_set(int64_t bytes);
// MEMORY_BUDGET_DEFAULT if none was set.
int64_t memory_budget_limit(void);

// Makes the claim `bytes` in all. It fails at once, with ERROR_NO_ROOM, if the increase is not free.
bool memory_claim_resize(struct memory_claim *claim, int64_t bytes, GError **error);
// The same for sampling and history, which are never refused.
void memory_claim_force(struct memory_claim *claim, int64_t bytes);
void memory_claim_clear(struct memory_claim *claim);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(memory_claim_t, memory_claim_clear)
