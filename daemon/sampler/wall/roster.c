// A wall profile must account for every thread at every tick, and a server may have thousands, of
// which nearly all sleep. Reading them all a hundred times a second would cost more than the server
// does. So the roster reads as little as it can prove is enough.
//
// The kernel keeps a count of each native thread's switches. A thread whose count has not moved
// still has the stack that it was last read with, and only its time grows. One that sleeps is set
// aside as dormant, and is paid for all that time when it stirs or the round ends.
//
// Only a thread that runs can start another or pass on the GVL. So while none has run, the VM's
// lists are not read either. After that, a count and a last member show whether they changed.
//
// A tick stands for the time since the one before. Where that is not true, because the daemon was
// held up or the process could not be read, the threads that ran meanwhile get FRAME_NOT_OBSERVED.
//
// A stall can end a tick at any read (sampler/guarded_thread.h). So whatever says that something is
// known or charged is set only after the last read that it rests on.
#include "sampler/wall/roster.h"

#include "base/clock.h"
#include "bpf/walk/identity.h"
#include "process/shortage.h"

#define LIST_ATTEMPTS   3
#define NAMES_PER_ROUND 64
// Threads that come and go at each other's addresses can leave the census as it was.
#define CENSUS_LIFE_NS (10 * NS_PER_SECOND)

// A thread that is blocked until the scheduler says otherwise. Most are, and a tick that touches
// only this of each costs far fewer cache misses.
struct dormant {
    const volatile struct native_thread *native;
    uint32_t switches;
    struct watched *watched;
};

struct roster {
    const struct wall_tools *tools;
    uint64_t instance;
    struct task_ids ids;
    struct peer_labels *peers;
    const struct labels *labels; // the process's, as its threads were read
    GPtrArray *threads;          // of struct watched, but for the dormant
    GArray *dormant;
    int64_t charged_ns; // the last tick, up to which the dormant are owed and newcomers are not
    guint rounds;
    GHashTable *by_address;
    GArray *ractors;      // of struct ruby_ractor
    GArray *last_holders; // of each one's GVL
    bool is_listed;       // `threads` are those of `ractors`
    GArray *addresses;    // for listing
    bool is_settled;      // no thread has run since before the lists and queues were read
};

struct roster *roster_new(const struct wall_tools *tools, const struct target *target,
                          int64_t from_ns)
{
    const struct task_ids ids = task_ids_of(target->ruby.memory.pid);
    struct roster *roster = g_new(struct roster, 1);

    *roster = (struct roster){
        .tools = tools,
        .instance = target->instance,
        .ids = ids,
        .peers = peer_labels_new(target->ruby.memory.pid),
        .threads = g_ptr_array_new(),
        .dormant = g_array_new(FALSE, FALSE, sizeof(struct dormant)),
        .charged_ns = from_ns,
        .by_address = g_hash_table_new(NULL, NULL),
        .ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor)),
        .last_holders = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    return roster;
}

// Makes ordinary threads of the dormant that have stirred, or of all.
static void rouse(struct roster *roster, bool takes_all)
{
    for (guint i = roster->dormant->len; i-- > 0;) {
        const struct dormant *dormant = &g_array_index(roster->dormant, struct dormant, i);
        const union native_status status = native_status_of(dormant->native);

        if (!takes_all && status.switches == dormant->switches && status.state == NATIVE_ASLEEP)
            continue;
        dormant->watched->to_ns = roster->charged_ns;
        dormant->watched->is_dormant = false;
        g_ptr_array_add(roster->threads, dormant->watched);
        g_array_remove_index_fast(roster->dormant, i);
    }
}

static void retire_if_blocked(struct roster *roster, guint index)
{
    struct watched *watched = roster->threads->pdata[index];

    if (!watched->native || !watched->is_current || watched->native_state != NATIVE_ASLEEP ||
        watched->is_queued || watched->is_ready)
        return;
    watched->is_dormant = true;
    g_array_append_vals(roster->dormant,
                        &(struct dormant){watched->native, watched->switches, watched}, 1);
    g_ptr_array_remove_index_fast(roster->threads, index);
}

static void free_threads(const struct roster *roster, GHashTable *by_address)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, by_address);
    for (void *watched; g_hash_table_iter_next(&each, NULL, &watched);)
        watched_free(watched, roster->tools);
    g_hash_table_unref(by_address);
}

void roster_free(struct roster *roster)
{
    rouse(roster, true);
    free_threads(roster, roster->by_address);
    g_array_unref(roster->dormant);
    g_ptr_array_unref(roster->threads);
    g_array_unref(roster->ractors);
    g_array_unref(roster->last_holders);
    g_array_unref(roster->addresses);
    g_clear_pointer(&roster->labels, labels_unref);
    task_ids_clear(&roster->ids);
    peer_labels_free(roster->peers);
    g_free(roster);
}

bool roster_is_of(const struct roster *roster, const struct target *target)
{
    return roster->instance == target->instance;
}

int64_t roster_charged_ns(const struct roster *roster)
{
    return roster->charged_ns;
}

static struct watched *find(const struct roster *roster, uint64_t address)
{
    return g_hash_table_lookup(roster->by_address, GSIZE_TO_POINTER(address));
}

static const struct ruby_ractor *ractor_at(const struct roster *roster, guint index)
{
    return &g_array_index(roster->ractors, struct ruby_ractor, index);
}

// Keeps what is known of the threads that stay. `ends` has the end of each Ractor's addresses.
static void replace_threads(struct roster *roster, const guint *ends, guint ractor_count)
{
    GHashTable *before = roster->by_address;
    guint ractor = 0;

    rouse(roster, true);
    roster->by_address = g_hash_table_new(NULL, NULL);
    g_ptr_array_set_size(roster->threads, 0);
    for (guint i = 0; i < roster->addresses->len; i++) {
        const uint64_t address = g_array_index(roster->addresses, uint64_t, i);
        void *watched = NULL;

        if (find(roster, address))
            continue;
        if (!g_hash_table_steal_extended(before, GSIZE_TO_POINTER(address), NULL, &watched))
            watched = watched_new(address, roster->charged_ns);
        while (ractor + 1 < ractor_count && i >= ends[ractor])
            ractor++;
        ((struct watched *)watched)->ractor = ractor;
        g_hash_table_insert(roster->by_address, GSIZE_TO_POINTER(address), watched);
        g_ptr_array_add(roster->threads, watched);
    }
    free_threads(roster, before);
}

static bool list_threads(struct roster *roster, const struct ruby *ruby, const GArray *ractors)
{
    g_autofree guint *ends = g_new(guint, ractors->len);

    g_array_set_size(roster->addresses, 0);
    for (guint i = 0; i < ractors->len; i++) {
        if (!ruby_list_threads(ruby, &g_array_index(ractors, struct ruby_ractor, i),
                               roster->addresses))
            return false;
        ends[i] = roster->addresses->len;
    }
    replace_threads(roster, ends, ractors->len);
    return true;
}

// On failure, all stays as it was.
static bool take_census(struct roster *roster, const struct ruby *ruby)
{
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));

    if (!ruby_list_ractors(ruby, ractors))
        return false;
    if (!(roster->is_listed && ruby_ractors_match(roster->ractors, ractors)) &&
        !list_threads(roster, ruby, ractors))
        return false;
    roster->is_listed = true;
    g_array_unref(roster->ractors);
    roster->ractors = g_array_ref(ractors);
    g_array_set_size(roster->last_holders, ractors->len);
    return true;
}

// A queue that changes under us is taken as far as it was read: those are still the first in line.
static void read_queues(struct roster *roster, const struct ruby *ruby)
{
    g_array_set_size(roster->addresses, 0);
    for (guint i = 0; i < roster->ractors->len; i++) {
        for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
            if (ruby_list_gvl_queue(ruby, ractor_at(roster, i), roster->addresses))
                break;
        }
        if (ractor_at(roster, i)->gvl_holder)
            g_array_index(roster->last_holders, uint64_t, i) = ractor_at(roster, i)->gvl_holder;
    }
    for (guint i = 0; i < roster->threads->len; i++)
        ((struct watched *)roster->threads->pdata[i])->is_queued = false;
    for (guint i = 0; i < roster->addresses->len; i++) {
        struct watched *watched = find(roster, g_array_index(roster->addresses, uint64_t, i));
        if (!watched)
            continue;
        watched->is_queued = true;
        if (watched->is_dormant)
            rouse(roster, true);
    }
}

static bool holds_gvl(const struct roster *roster, const struct watched *watched)
{
    return ractor_at(roster, watched->ractor)->gvl_holder == watched->address;
}

// Whether a thread that could run did is taken from the tick's own instant, since our look disturbs
// it.
static enum native_state native_state_of(const struct roster *roster, const struct watched *watched)
{
    if (watched->native_state == NATIVE_ASLEEP || !watched->native)
        return watched->native_state;

    const enum native_state then = schedule_state_at_tick(roster->tools->schedule, watched->native);
    return then == NATIVE_ON_CPU || then == NATIVE_RUNNABLE ? then : watched->native_state;
}

static enum thread_state state_of(const struct roster *roster, const struct watched *watched)
{
    const enum native_state native_state = native_state_of(roster, watched);

    return thread_state_from(&(struct thread_signs){
        .is_on_cpu = native_state == NATIVE_ON_CPU,
        .is_runnable = native_state == NATIVE_RUNNABLE,
        .is_parked = !watched->native,
        .holds_gvl = holds_gvl(roster, watched),
        .wants_gvl = watched->is_queued || watched->is_ready,
    });
}

// Between two holders, it is the last.
static const struct watched *holder_for(const struct roster *roster, const struct watched *watched)
{
    const uint64_t holder = g_array_index(roster->last_holders, uint64_t, watched->ractor);

    return holder == watched->address ? NULL : find(roster, holder);
}

static void charge(const struct roster *roster, struct watched *watched, const struct look *look)
{
    const enum thread_state state = state_of(roster, watched);

    watched_charge(watched, look, state,
                   state == THREAD_GVL_WAIT ? holder_for(roster, watched) : NULL);
}

// Only a thread that runs can change the others, but for the parked, which Ruby's timer wakes.
static bool is_at_rest(const struct roster *roster, const struct ruby *ruby)
{
    if (!roster->is_settled || !roster->is_listed)
        return false;
    for (guint i = 0; i < roster->threads->len; i++) {
        struct watched *watched = roster->threads->pdata[i];
        if (!watched->native || watched_has_run(watched, ruby))
            return false;
    }
    return true;
}

static void forget(struct roster *roster, guint index)
{
    struct watched *watched = g_ptr_array_steal_index_fast(roster->threads, index);

    g_hash_table_remove(roster->by_address, GSIZE_TO_POINTER(watched->address));
    watched_free(watched, roster->tools);
    roster->is_listed = false;
}

static void read_threads(struct roster *roster, const struct look *look)
{
    const struct ruby *ruby = &look->target->ruby;
    bool is_settled = false;

    roster->is_settled = false;
    for (int attempt = 0; attempt < LIST_ATTEMPTS && !is_settled; attempt++)
        is_settled = take_census(roster, ruby);
    read_queues(roster, ruby);
    for (guint i = roster->threads->len; i-- > 0;) {
        struct watched *watched = roster->threads->pdata[i];
        const bool is_called = !watched->native && holds_gvl(roster, watched);

        if (!is_called && !watched_has_run(watched, ruby))
            continue;
        // It may have started a thread or passed on the GVL since those were read.
        is_settled = false;

        const unsigned mark = shortage_mark();
        const bool is_there = watched_read(watched, look);
        watched->is_unread = shortage_since(mark) != 0;
        watched->is_current &= !watched->is_unread;
        if (!is_there && !watched->is_unread)
            forget(roster, i);
    }
    roster->is_settled = is_settled;
}

// A thread that sleeps is never read again, so its labels need a look of their own.
static void check_labels(struct roster *roster, struct target *target)
{
    const struct labels *labels = labeller_of_late(target->labeller, &target->ruby);
    // Each name costs a read, so many threads take turns.
    const guint turns = 1 + roster->threads->len / NAMES_PER_ROUND;
    const guint turn = roster->rounds % turns;

    for (guint i = 0; i < roster->threads->len; i++) {
        struct watched *watched = roster->threads->pdata[i];
        watched->is_current &= labels == roster->labels;
        if ((identity_mix(1, watched->address) >> 32) % turns == turn)
            watched_check_name(watched, &target->ruby);
    }
    g_clear_pointer(&roster->labels, labels_unref);
    roster->labels = labels_ref(labels);
    roster->rounds++;
}

// A thread that has not run kept its stack all through the gap.
static void charge_gap(struct roster *roster, const struct look *look)
{
    for (guint i = 0; i < roster->threads->len; i++) {
        struct watched *watched = roster->threads->pdata[i];

        // The gap may have begun before it was read.
        watched->is_current &= watched->read_ns - watched->to_ns <= MAX_LATENESS_NS;
        if (watched_has_run(watched, &look->target->ruby))
            watched_charge_gap(watched, look);
        else if (watched->labels)
            watched->to_ns = look->tick->to_ns;
        else // the tick that read it was cut short
            charge(roster, watched, look);
    }
    roster->charged_ns = look->tick->to_ns;
}

void roster_tick(struct roster *roster, struct target *target, const struct tick *tick)
{
    const struct look look = {roster->tools, target, &roster->ids, roster->peers, tick};
    const bool follows_gap = tick_follows_gap(tick, roster->charged_ns);

    if (roster->charged_ns / CENSUS_LIFE_NS != tick->to_ns / CENSUS_LIFE_NS)
        roster->is_listed = false;
    rouse(roster, tick->ends_round || follows_gap);
    if (follows_gap)
        charge_gap(roster, &look);
    if (tick->ends_round || !roster->labels)
        check_labels(roster, target);
    if (!is_at_rest(roster, &target->ruby))
        read_threads(roster, &look);
    for (guint i = roster->threads->len; i-- > 0;) {
        struct watched *watched = roster->threads->pdata[i];

        if (watched->is_unread)
            watched_charge_gap(watched, &look);
        else
            charge(roster, watched, &look);
        if (tick->ends_round)
            watched_flush(watched, roster->tools);
        retire_if_blocked(roster, i);
    }
    roster->charged_ns = tick->to_ns;
}
