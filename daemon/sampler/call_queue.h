// Lets any thread have a function run on the thread that owns some state, and wait for it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

struct call_queue;

struct call_queue *call_queue_new(GError **error);
void call_queue_free(struct call_queue *queue);

// A call that is cut short, as its thread is replaced, is run again from its start.
void call_queue_run(struct call_queue *queue, void (*function)(void *data), void *data);
// Whether the owner shows a sign of life within that time.
bool call_queue_is_served(struct call_queue *queue, int64_t limit_ns);
// For the owning thread: readable while calls wait.
int call_queue_fd(const struct call_queue *queue);
void call_queue_serve(struct call_queue *queue);
