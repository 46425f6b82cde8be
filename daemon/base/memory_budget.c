#include "base/memory_budget.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

#define MIB           (INT64_C(1) << 20)
#define RESERVE_PARTS 8 // of the limit
// Left to itself, glibc raises this to 32 MiB as large blocks are freed. Smaller ones then lie in
// its heaps, where growing one copies it and freeing one returns nothing to the kernel.
#define MMAP_THRESHOLD (256 << 10)
#define TRIM_THRESHOLD (1 << 20)
// The program and its libraries take less. Beyond that, mapped files are the kernel's rings, which
// grow with the CPUs and count twice.
#define MAX_FILE_BYTES (32 * MIB)
// Trimming holds up other threads' allocations, so it is not repeated for little gain.
#define TRIM_WORTH_BYTES   MIB
#define TRIM_INTERVAL_NS   NS_PER_SECOND
#define RESTORING_PAUSE_US (20 * G_TIME_SPAN_MILLISECOND)

// A sanitizer's own memory is many times ours, so there only claims count.
#if defined(__SANITIZE_ADDRESS__)
#define MEASURES_MEMORY false
#elif defined(__has_feature)
#define MEASURES_MEMORY (!__has_feature(address_sanitizer))
#else
#define MEASURES_MEMORY true
#endif

static struct {
    int64_t limit;    // 0 for none
    int64_t at_start; // resident
    int statm;        // kept open, as it must still be read when descriptors run out

    GMutex lock;
    int64_t claimed;
    int64_t ahead;
    int64_t unclaimed;
    int64_t released; // since the last trim
    int64_t trimmed_ns;
    bool is_restoring; // a thread of ours is at it
    bool is_short;     // of its reserve, since that thread last looked
} budget;

static struct {
    GMutex lock; // held while it runs, and never taken under the budget's
    memory_reclaim_fn *reclaim;
    void *data;
} reclaimer;

// 0 if it is not known.
static int64_t resident_bytes(void)
{
    char text[128] = "";
    char *cursor = text;
    int64_t pages[3]; // mapped, resident, and resident from files

    if (!MEASURES_MEMORY || pread(budget.statm, text, sizeof(text) - 1, 0) <= 0)
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++)
        pages[i] = strtoll(cursor, &cursor, 10);
    return (pages[1] - pages[2]) * getpagesize() + MIN(pages[2] * getpagesize(), MAX_FILE_BYTES);
}

void memory_budget_set(int64_t bytes)
{
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD);
    if (!budget.limit)
        budget.statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    budget.limit = bytes;
    budget.at_start = resident_bytes();
}

int64_t memory_budget_limit(void)
{
    return budget.limit ? budget.limit : MEMORY_BUDGET_DEFAULT;
}

double memory_budget_scale(void)
{
    return MIN((double)memory_budget_limit() / (double)MEMORY_BUDGET_DEFAULT, 1);
}

int64_t memory_budget_claimed(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget.lock);

    return budget.claimed;
}

static int64_t reserve(void)
{
    return budget.limit / RESERVE_PARTS;
}

bool memory_budget_could_grant(int64_t bytes)
{
    return !budget.limit || budget.at_start + bytes <= budget.limit - reserve();
}

void memory_budget_set_reclaimer(memory_reclaim_fn *reclaim, void *data)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reclaimer.lock);

    reclaimer.reclaim = reclaim;
    reclaimer.data = data;
}

// What may still be claimed, outside the reserve. `in_use` bytes are resident and about to be
// claimed, and so must not count twice. It needs the lock.
//
// Nobody knows how much of what was claimed ahead is resident by now, so a measurement gives only a
// range for the unclaimed memory. The last estimate stands while it is within that range.
static int64_t measure_room(int64_t in_use)
{
    const int64_t least = resident_bytes() - budget.claimed - in_use;

    budget.unclaimed = CLAMP(budget.unclaimed, least, least + budget.ahead);
    return budget.limit - reserve() - MAX(budget.unclaimed, budget.at_start) - budget.claimed;
}

// How much of the reserve the change would take, if above 0. It needs the lock.
static int64_t shortfall(const struct memory_claim *claim, struct memory_claim wanted)
{
    const int64_t increase = wanted.bytes - claim->bytes;

    return budget.limit && increase > 0 ? increase - measure_room(MAX(increase - wanted.ahead, 0))
                                        : 0;
}

// It needs the lock.
static void set_claim(struct memory_claim *claim, struct memory_claim wanted)
{
    budget.released += MAX(claim->bytes - wanted.bytes, 0);
    budget.claimed += wanted.bytes - claim->bytes;
    budget.ahead += wanted.ahead - claim->ahead;
    *claim = wanted;
}

// Sets the claim if the reserve then stays whole.
static bool try_claim(struct memory_claim *claim, struct memory_claim wanted)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget.lock);

    if (shortfall(claim, wanted) > 0)
        return false;
    set_claim(claim, wanted);
    return true;
}

// Memory that was freed stays resident, and so counts as unclaimed, until it is trimmed.
static bool trim(void)
{
    g_mutex_lock(&budget.lock);
    const bool is_due = budget.released >= TRIM_WORTH_BYTES ||
                        clock_now_ns() - budget.trimmed_ns >= TRIM_INTERVAL_NS;
    if (is_due) {
        budget.released = 0;
        budget.trimmed_ns = clock_now_ns();
    }
    g_mutex_unlock(&budget.lock);

    if (is_due)
        malloc_trim(0);
    return is_due;
}

// False if there is nothing more to free.
static bool free_something(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&reclaimer.lock);

    return trim() || (reclaimer.reclaim && reclaimer.reclaim(reclaimer.data));
}

static bool is_reserve_whole(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget.lock);

    return measure_room(0) >= 0;
}

static bool is_asked_again(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget.lock);

    budget.is_restoring = budget.is_short;
    budget.is_short = false;
    return budget.is_restoring;
}

// It lingers, so that a run of claims starts one thread and not one each.
static void *restore_reserve(G_GNUC_UNUSED void *data)
{
    while (is_asked_again()) {
        while (!is_reserve_whole() && free_something())
            continue;
        g_usleep(RESTORING_PAUSE_US);
    }
    return NULL;
}

// It needs the lock.
static void start_restoring_reserve(void)
{
    budget.is_short = true;
    if (budget.is_restoring)
        return;

    GThread *thread = g_thread_try_new("reclaim", restore_reserve, NULL, NULL);
    budget.is_restoring = thread != NULL;
    if (thread)
        g_thread_unref(thread);
}

static bool refuse(int64_t bytes, GError **error)
{
    g_set_error(error, RBLOUPE_ERROR, ERROR_NO_ROOM,
                "there is no room for this within --max-memory (%" PRId64 " MiB): it needs %" PRId64
                " MiB or more; %s",
                budget.limit / MIB, (bytes + MIB - 1) / MIB,
                memory_budget_could_grant(bytes)
                    ? "ask again when other requests have ended, or ask for less"
                    : "ask for a shorter time or fewer processes, or raise the limit");
    return false;
}

static bool claim_or_reclaim(struct memory_claim *claim, struct memory_claim wanted, GError **error)
{
    while (!try_claim(claim, wanted)) {
        // Another thread may have made room while this one waited for its turn to.
        if (!memory_budget_could_grant(wanted.bytes) || !free_something())
            return try_claim(claim, wanted) || refuse(wanted.bytes, error);
    }
    return true;
}

// An owner comes back for more once it has used what it had.
static struct memory_claim resized(const struct memory_claim *claim, int64_t bytes)
{
    return (struct memory_claim){bytes, MAX(bytes - claim->bytes, 0)};
}

bool memory_claim_resize(struct memory_claim *claim, int64_t bytes, GError **error)
{
    return claim_or_reclaim(claim, resized(claim, bytes), error);
}

bool memory_claim_extend(struct memory_claim *claim, int64_t used, int64_t ahead, GError **error)
{
    return claim_or_reclaim(claim, (struct memory_claim){used + ahead, ahead}, error);
}

// Sets the claim unless it would take more than `overdraft` of the reserve.
static bool claim_from_reserve(struct memory_claim *claim, struct memory_claim wanted,
                               int64_t overdraft)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&budget.lock);
    const int64_t lacking = shortfall(claim, wanted);

    if (lacking > 0)
        start_restoring_reserve();
    if (lacking > overdraft)
        return false;
    set_claim(claim, wanted);
    return true;
}

bool memory_claim_stretch(struct memory_claim *claim, int64_t used, int64_t ahead, GError **error)
{
    return claim_from_reserve(claim, (struct memory_claim){used + ahead, ahead}, reserve() / 2) ||
           refuse(used + ahead, error);
}

void memory_claim_force(struct memory_claim *claim, int64_t bytes)
{
    claim_from_reserve(claim, resized(claim, bytes), INT64_MAX);
}

struct memory_claim memory_claim_split(struct memory_claim *claim, int64_t used)
{
    const struct memory_claim part = {.bytes = MIN(used, claim->bytes - claim->ahead)};

    claim->bytes -= part.bytes;
    return part;
}

void memory_claim_clear(struct memory_claim *claim)
{
    memory_claim_force(claim, 0);
}
