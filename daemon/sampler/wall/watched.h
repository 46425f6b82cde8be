// One Ruby thread under wall time: its latest stack, and the time that has yet to be handed out.
#pragma once

#include "base/clock.h"
#include "kernel/schedule.h"
#include "process/tasks.h"
#include "profile/thread_state.h"
#include "ruby/reader.h"
#include "sampler/held.h"
#include "sampler/target.h"
#include "sampler/wall/peer_labels.h"

struct wall_tools {
    const GPtrArray *subscriptions;
    struct schedule *schedule;
    struct ruby_reader *reader;
    struct ruby_stack *stack;
};

// A look that comes later than this was held up: what it finds says nothing of the time since the
// last.
#define MAX_LATENESS_NS (250 * NS_PER_MS)

// A stall can end a tick at any read. So a tick does not say where its time begins: each roster and
// each thread knows how far it has been charged.
struct tick {
    int64_t due_ns;
    int64_t to_ns;
    bool ends_round;
};

// What looking at any thread of one process takes.
struct look {
    const struct wall_tools *tools;
    struct target *target;
    struct task_ids *ids;
    struct peer_labels *peers;
    const struct tick *tick;
};

struct watched {
    uint64_t address;
    uint32_t ractor; // an index, for the roster
    bool is_queued;  // for the GVL
    bool is_dormant; // for the roster too
    bool is_unread;  // at this tick, for a shortage
    bool is_ready;   // as in struct ruby_thread

    uint64_t object; // the Thread, which tells it from an earlier one at this address
    pid_t last_tid;
    bool is_migrant; // an M:N thread, which has no native one of its own

    pid_t tid;                                   // 0 while it is parked,
    const volatile struct native_thread *native; // and then NULL
    uint32_t switches;                           // of that, when `held` was read
    struct stack_print print;                    // in their place while it is parked
    uint64_t name;                               // as a Ruby value
    bool is_current;                             // else the next look reads it anyway
    enum native_state native_state;

    struct held *held;
    char *peer;      // that it waited for then; may be NULL
    int64_t read_ns; // when `held` was read
    enum thread_state state;
    const struct labels *labels; // those of `held`, and the state; NULL until `held` is charged
    int64_t from_ns;             // up to which its time has been handed out
    int64_t to_ns;               // up to which it has been charged; later only with `labels`
};

// Whether the time from `charged_ns` up to the tick went unobserved.
static inline bool tick_follows_gap(const struct tick *tick, int64_t charged_ns)
{
    return tick->to_ns - MAX(charged_ns, tick->due_ns) > MAX_LATENESS_NS;
}

// Its time counts from `from_ns`.
struct watched *watched_new(uint64_t address, int64_t from_ns);
// Hands out what it holds.
void watched_free(struct watched *watched, const struct wall_tools *tools);

// Whether it may have run since it was read. For a thread that is not parked, this reads nothing.
bool watched_has_run(struct watched *watched, const struct ruby *ruby);
// Another thread can rename it while it sleeps.
void watched_check_name(struct watched *watched, const struct ruby *ruby);
// Reads its stack. False if it is a thread no more.
bool watched_read(struct watched *watched, const struct look *look);
// Charges the time up to the tick to its stack. `holder` has the GVL that it waits for; it may be
// NULL.
void watched_charge(struct watched *watched, const struct look *look, enum thread_state state,
                    const struct watched *holder);
// Charges the time up to the tick to FRAME_NOT_OBSERVED, or to nothing if it was never read.
void watched_charge_gap(struct watched *watched, const struct look *look);
void watched_flush(struct watched *watched, const struct wall_tools *tools);
