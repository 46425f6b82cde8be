#include "process/stalls.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <glib.h>

#include "process/shortage.h"

#define SLOTS 256
// A slot's call is, from the lowest bit, the subject, a count of calls, and whether it is stalled.
#define SUBJECT_BITS 33
#define SUBJECT_MASK ((UINT64_C(1) << SUBJECT_BITS) - 1)
#define DEVICE_FLAG  (UINT64_C(1) << 32)
#define MINOR_BITS   20
#define STALLED      (UINT64_C(1) << 63)

struct stall_slot {
    _Alignas(64) _Atomic uint64_t call;
    _Atomic ino_t incarnation; // of the subject, when the call was given up on
    _Atomic pid_t caller;
    atomic_bool is_taken;
};

static struct {
    atomic_int stalled;
    struct stall_slot slots[SLOTS];
} * table;

static _Thread_local struct stall_slot *own;
static _Thread_local bool ends_if_stalled;
static _Thread_local uint32_t calls;

uint64_t stall_subject_of_device(uint32_t major_number, uint32_t minor_number)
{
    return DEVICE_FLAG | (uint32_t)(major_number << MINOR_BITS | minor_number);
}

// It passes for a device with a major number that no driver has.
uint64_t stall_subject_of_path(const char *path)
{
    return DEVICE_FLAG | UINT32_C(1) << 31 | g_str_hash(path);
}

// Differs between two processes that have had the same pid; 0 if none has it, or for a device.
// Unlike a start time, it is read with no lock that the process could hold. It also changes if the
// kernel drops the directory from its cache, which costs only one more wait.
static ino_t incarnation_of(uint64_t subject)
{
    char path[32];
    struct stat info;

    snprintf(path, sizeof(path), "/proc/%d", (pid_t)subject);
    return !(subject & DEVICE_FLAG) && stat(path, &info) == 0 ? info.st_ino : 0;
}

static bool is_stalled_on(const struct stall_slot *slot, uint64_t subject)
{
    if ((slot->call & (STALLED | SUBJECT_MASK)) != (STALLED | subject))
        return false;
    // A caller that is killed never says that its call has ended. This sends no signal.
    if (kill(slot->caller, 0) != 0 && errno == ESRCH)
        return false;

    const ino_t incarnation = incarnation_of(subject);
    return !incarnation || incarnation == slot->incarnation;
}

bool stall_holds(uint64_t subject)
{
    for (size_t i = 0; table && table->stalled && i < SLOTS; i++) {
        if (is_stalled_on(&table->slots[i], subject))
            return true;
    }
    return false;
}

bool stall_enter(uint64_t subject)
{
    if (stall_holds(subject)) {
        errno = ETIMEDOUT;
        shortage_note(errno);
        return false;
    }
    if (own)
        atomic_store_explicit(&own->call, ((uint64_t)++calls << SUBJECT_BITS | subject) & ~STALLED,
                              memory_order_release);
    return true;
}

// Returns whether the call had been given up on.
static bool end_call(struct stall_slot *slot)
{
    const bool was_stalled = atomic_exchange(&slot->call, 0) & STALLED;

    if (was_stalled)
        table->stalled--;
    return was_stalled;
}

void stall_leave(void)
{
    if (!own || !end_call(own) || !ends_if_stalled)
        return;
    stall_slot_release(own);
    own = NULL;
    pthread_exit(NULL);
}

bool stalls_init(void)
{
    if (table)
        return true;

    void *shared =
        mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    table = shared == MAP_FAILED ? NULL : shared;
    return table != NULL;
}

struct stall_slot *stall_slot_claim(void)
{
    for (size_t i = 0; i < SLOTS; i++) {
        if (!atomic_exchange(&table->slots[i].is_taken, true))
            return &table->slots[i];
    }
    return NULL;
}

void stall_slot_release(struct stall_slot *slot)
{
    end_call(slot);
    slot->is_taken = false;
}

void stall_slot_use(struct stall_slot *slot, bool is_replaced)
{
    if (slot)
        slot->caller = getpid();
    own = slot;
    ends_if_stalled = is_replaced;
}

uint64_t stall_slot_call(const struct stall_slot *slot)
{
    return slot->call;
}

bool stall_slot_give_up(struct stall_slot *slot, uint64_t call)
{
    if (!call)
        return false;
    slot->incarnation = incarnation_of(call & SUBJECT_MASK);
    if (!atomic_compare_exchange_strong(&slot->call, &call, call | STALLED))
        return false;
    table->stalled++;
    return true;
}
