// A thread that no target can hold up for long.
//
// Reading a target's memory or its files in /proc is far too frequent to be left to a worker, and
// nearly always quick. But it can stall (process/stalls.h). So a second thread watches. When it
// finds the first asleep in such a call, it gives up on it and starts a successor, which runs the
// same function from its top. The first ends if its call ever returns, and only unwinds its stack.
//
// That asks one thing of the function: at every read of a target, what it shares must be whole, as
// it would have to be for a `return` there. Work that was cut short is done again.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

// The longest that a stall goes unnoticed.
#define GUARDED_THREAD_STALL_MS 600

struct guarded_thread;

struct guarded_stall {
    pid_t pid;
    int64_t lasted_ns; // at most, by the watcher's plan
};

typedef void (*guarded_fn)(struct guarded_thread *thread, bool is_successor, void *data);

// It takes no signals. The workers must have been started.
struct guarded_thread *guarded_thread_start(const char *name, guarded_fn run, void *data);
// The watch costs two wake-ups a second, so the thread asks for it only while it has targets.
void guarded_thread_set_watched(struct guarded_thread *thread, bool is_watched);
// For a successor: the call in which the thread before it was left.
struct guarded_stall guarded_thread_last_stall(struct guarded_thread *thread);
// Waits until the function has returned, and frees it.
void guarded_thread_join(struct guarded_thread *thread);
