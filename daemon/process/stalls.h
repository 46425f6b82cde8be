// Calls that a target can hold up for ever.
//
// A file system that has stopped answering blocks whoever opens or reads one of its files, or
// touches a page that is mapped from one. A process that waits there while it holds the lock on its
// memory map blocks whoever reads its memory or its files in /proc. No signal ends such a call, so
// it cannot be cancelled, only left behind.
//
// So each such call says first what it depends on, its subject, in a slot that someone else
// watches. The watcher gives up on a call that lasts too long, and its subject counts as stalled
// until the call returns after all. Meanwhile every other call on that subject fails at once, in
// the daemon and in its workers alike: a mount that hangs costs one wait, and one worker. A
// process that takes a stalled one's pid is another subject.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

static inline uint64_t stall_subject_of_process(pid_t pid)
{
    return (uint32_t)pid;
}

uint64_t stall_subject_of_device(uint32_t major_number, uint32_t minor_number);
// For the way to a directory, whose device is not known beforehand.
uint64_t stall_subject_of_path(const char *path);

// False, with errno set to ETIMEDOUT, if the subject is stalled. Calls do not nest.
bool stall_enter(uint64_t subject);
// It keeps errno. It may end the thread, so the call must have changed nothing that others use.
void stall_leave(void);
bool stall_holds(uint64_t subject);

struct stall_slot;

// Call it before forking those that are to share the slots.
bool stalls_init(void);
// NULL if all are taken.
struct stall_slot *stall_slot_claim(void);
void stall_slot_release(struct stall_slot *slot);
// The calling thread's calls show in the slot. With `is_replaced`, another thread takes its place
// once it has been given up on, and so it ends as soon as that call returns.
void stall_slot_use(struct stall_slot *slot, bool is_replaced);

// For the watcher: 0 between calls, and else a number that differs from call to call.
uint64_t stall_slot_call(const struct stall_slot *slot);
// False if that call has returned.
bool stall_slot_give_up(struct stall_slot *slot, uint64_t call);
