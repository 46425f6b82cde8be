// A tracker turns the hits of one kind of probe, in one process, into samples.
#pragma once

#include "kernel/watchpoints.h"
#include "profile/profile_type.h"
#include "sampler/held.h"
#include "sampler/target.h"

#define CLASS_UNKNOWN "(unknown)"

// What a tracker works with, for the length of a call.
struct feed {
    const GPtrArray *subscriptions;
    const struct profile_type *type;
    const struct profile_type *second_type; // that the same hits give; may be NULL
    pid_t pid;
    const struct labels *process;
    struct target *target; // NULL in the last poll, if the process has gone
    struct ruby_stack *stack;
    int64_t period_ns; // the timer's
    enum site_source source;
    volatile struct probe_slot *slot; // NULL without a source, like the next two
    const volatile struct probe_gate *gate;
    struct watchpoints *watchpoints;
    // Unless the probes are in throughout (probes/looks.h), the look that hits now come from, and
    // how many like it that one stands for.
    uint32_t look;
    double scale;
    bool is_unattended; // the gate has lapsed, so the latest hits say nothing of the time since
    const volatile struct probe_tally *tallies;
};

// The process's counters at one instant. Every hit from before it has been taken.
struct reading {
    const struct raw_counters *counters; // NULL if the process has gone
    int64_t since_ns; // the time of the last one, which is the time to give what happened between
    int64_t now_ns;
    double waits_per_run; // of late, while there are looks (probes/crowding.h)
    bool is_first;
    bool is_edge;      // a window opens or closes, so nothing should be kept back
    bool is_overtaken; // a later hit has been taken too, and has brought newer counts
    // Since the last one:
    bool was_paused;       // the probes have been out
    bool was_intermittent; // they have been out, or in for a look
};

struct tracker_class {
    size_t size; // of its state, which starts as zeroes
    // Those for the collector are also given the timer's samples in it, with no event.
    void (*take)(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw);
    void (*poll)(void *state, const struct feed *feed, const struct reading *reading);
    void (*clear)(void *state);
    // Whether an event that began in this look has yet to end. May be NULL.
    bool (*is_mid_event)(const void *state);
    // The objects that it follows for the type `retained`, or NULL. May be NULL.
    struct retention *(*retention)(void *state);
};

extern const struct tracker_class gc_pause_tracker;
extern const struct tracker_class allocation_tracker;
extern const struct tracker_class exception_tracker;
extern const struct tracker_class load_tracker;
extern const struct tracker_class call_tracker;
extern const struct tracker_class flow_tracker;
extern const struct tracker_class gc_sample_tracker;

// The result is borrowed until the next call.
struct sample feed_name(const struct feed *feed, const struct raw_sample *raw);
struct held *feed_hold(const struct feed *feed, const struct raw_sample *raw);
// The event's class, by name or by address, as a new string.
char *feed_class_name(const struct feed *feed, const struct raw_event *event);
void feed_emit_sample(const struct feed *feed, const struct sample *sample);
void feed_emit(const struct feed *feed, const struct held *held, int64_t time_ns, int64_t count,
               int64_t weight);
// For what happened with no hit to show where.
void feed_emit_unobserved(const struct feed *feed, int64_t time_ns, int64_t count, int64_t weight);
void feed_note(const struct feed *feed, const char *text);
