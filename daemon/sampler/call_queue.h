// Lets any thread have a function run on the thread that owns some state, and wait for it.
#pragma once

#include <glib.h>

struct call_queue;

struct call_queue *call_queue_new(GError **error);
void call_queue_free(struct call_queue *queue);

void call_queue_run(struct call_queue *queue, void (*function)(void *data), void *data);
// For the owning thread: readable while calls wait.
int call_queue_fd(const struct call_queue *queue);
void call_queue_serve(struct call_queue *queue);
