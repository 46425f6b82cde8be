// Processes that open and read targets' files for the daemon.
//
// Threads would not do. A call on a mount that has stopped answering cannot be interrupted, even by
// SIGKILL, and a process with such a thread can never exit. A worker that is stuck is left behind
// with nothing of the daemon's in its hands, and serves again if its call returns in time. At its
// job's deadline it is killed, which takes effect as soon as the kernel lets go of it.
//
// Workers are forked from a small copy of the daemon that is made before it has threads. So they
// can run any of its functions, but share no state with it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#define WORKER_MAX_MESSAGE 16384
#define WORKER_MAX_FILES   3

struct worker_job {
    // It runs in a worker, with a reply of zeroes. The descriptors that it sets go to the caller.
    void (*work)(const void *request, void *reply, int files[WORKER_MAX_FILES]);
    size_t request_size;
    size_t reply_size;
    int64_t limit_ns; // for a worker that is slow; one that is stalled is given up on far sooner
    // It is long, and nothing urgent waits for it. It gets a worker of its own, at a low priority,
    // whose memory goes when it is done.
    bool is_background;
};

// No other thread may be at work yet.
bool workers_start(GError **error);
// Calls that wait fail, and so do later ones. Workers that are late are killed.
void workers_interrupt(void);
// No call may be under way.
void workers_stop(void);
// False if no further worker can be had.
bool workers_are_alive(void);
// Readable once that is so, and -1 while they are not started.
int workers_death_fd(void);

// Safe on any thread. On failure errno is set, to ETIMEDOUT if the worker did not answer. `files`
// may be NULL; those that the job did not set are -1. It fails at once, also with ETIMEDOUT, while
// the container or unit that `target` is in has left its share of workers behind.
bool workers_call(const struct worker_job *job, pid_t target, const void *request, void *reply,
                  int files[WORKER_MAX_FILES]);
