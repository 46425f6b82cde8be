// Carries a trace's events from the sampler's thread, which must never wait, to the one that
// prints.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "profile/sample.h"

#define TRACE_QUEUE_CAPACITY 500000

struct trace_event {
    int64_t time_ns;
    int64_t count;
    int64_t weight;
    uint32_t pid;
    uint32_t tid;
    const struct labels *labels;
    const struct frame *method; // NULL if no Ruby code was running
    const struct frame *place;  // the line that called `method`, if that has none itself; or NULL
    struct call_step step;
    uint64_t dropped_before; // events for which the queue had no room, just before this one
};

struct trace_queue;

struct trace_queue *trace_queue_new(void);
void trace_queue_free(struct trace_queue *queue);

// Takes references of its own to the event's labels and frames, or drops it if the queue is full.
void trace_queue_push(struct trace_queue *queue, const struct trace_event *event);
bool trace_queue_is_half_full(struct trace_queue *queue);
void trace_queue_close(struct trace_queue *queue);
// Waits for events, and lends them until the next call. NULL once it is closed and empty.
const GArray *trace_queue_take(struct trace_queue *queue);
uint64_t trace_queue_dropped(struct trace_queue *queue);

typedef struct trace_queue trace_queue_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(trace_queue_t, trace_queue_free)
