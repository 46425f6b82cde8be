#include "base/memory_budget.h"

#include <inttypes.h>

#include "base/error.h"

static GMutex lock;
static int64_t limit; // 0 for none
static int64_t claimed;

void memory_budget_set(int64_t bytes)
{
    limit = bytes;
}

int64_t memory_budget_limit(void)
{
    return limit ? limit : MEMORY_BUDGET_DEFAULT;
}

bool memory_claim_resize(struct memory_claim *claim, int64_t bytes, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    if (limit && bytes > claim->bytes && claimed - claim->bytes + bytes > limit) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_ROOM,
                    "there is no room for this within --max-memory (%" PRId64 " MiB)", limit >> 20);
        return false;
    }
    claimed += bytes - claim->bytes;
    claim->bytes = bytes;
    return true;
}

void memory_claim_force(struct memory_claim *claim, int64_t bytes)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    claimed += bytes - claim->bytes;
    claim->bytes = bytes;
}

void memory_claim_clear(struct memory_claim *claim)
{
    memory_claim_force(claim, 0);
}
