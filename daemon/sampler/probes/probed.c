// The life of a process's probes.
//
// A probe costs its process a trap at every hit, so it is in only while someone wants it, and only
// as far as the budget allows (probes/budget.h, probes/looks.h). Each kind of probe goes round by
// itself:
//
//   unwanted -> attaching -> in place -> open <-> paused -> detaching -> unwanted
//
// Attaching and detaching wait for the kernel's grace periods, so they are only begun here, and
// other threads finish them (kernel/attacher.h). That is why hits are switched by a gate in shared
// memory, and not by the attachment: a gate opens at a known instant, right after the VM's counters
// were read, so that each event is counted either by those or by a hit, and never by both.
//
// The gate, the tracker and the attachment have three lifetimes. A pause closes the gate and takes
// the probes out, but keeps the tracker, which accounts for the pause from the counters. An exec
// ends the tracker, but leaves the probes in, since the next image is often the same Ruby and its
// boot is what is wanted.
//
// If the daemon stops answering, the kernel marks the gate as lapsed and the watchdog takes the
// probes out (kernel/watchdog.h). That time is then treated as a pause that nothing is known of.
#include "sampler/probes/probed.h"

#include "base/clock.h"
#include "base/log.h"
#include "bpf/walk/counters.h"
#include "process/procfs.h"
#include "sampler/probes/crowding.h"
#include "sampler/probes/progress.h"
#include "sampler/probes/retention.h"
#include "sampler/probes/support.h"
#include "sampler/subscriptions.h"

#define POLL_INTERVAL_NS   (200 * NS_PER_MS)
#define PAUSED_INTERVAL_NS (50 * NS_PER_MS)
// How long probes wait for a process to become Ruby again.
#define EXEC_GRACE_NS NS_PER_SECOND
#define YOUNG_CPU_NS  NS_PER_SECOND

#define THINNED                                                                                    \
    "to keep within --max-overhead, only some events' stacks were taken, so shares are estimated"
#define PAUSED                                                                                     \
    "to keep within --max-overhead, its probes were in only at random times, from which the rest " \
    "is estimated"
#define LAPSED                                                                                     \
    "rbloupe was held up and its probes came out; what happened meanwhile is " FRAME_NOT_OBSERVED

static const struct {
    const struct tracker_class *tracker;
    const struct profile_type *profile;
    // Seconds of CPU whose share can be saved up; 0 if it has no budget. A process that has hardly
    // run gets the second figure, since a boot or a short command cannot be sampled again.
    double savings_seconds[2];
    bool is_sampled;                           // it is never exact
    const struct profile_type *second_profile; // that the same hits give
} kinds[PROBE_KINDS] = {
    [PROBE_GC] = {&gc_pause_tracker, &profile_types[PROFILE_GC], {3, 5}, false, NULL},
    [PROBE_ALLOC] = {&allocation_tracker,
                     &profile_types[PROFILE_ALLOC],
                     {0.75, 7.5},
                     true,
                     &profile_types[PROFILE_RETAINED]},
    [PROBE_EXCEPTIONS] =
        {&exception_tracker, &profile_types[PROFILE_EXCEPTIONS], {3, 5}, false, NULL},
    [PROBE_REQUIRE] = {&load_tracker, &profile_types[PROFILE_REQUIRE], {15, 15}, false, NULL},
    [PROBE_CALLS] = {&call_tracker, &profile_types[PROFILE_CALLS], {0, 0}, false, NULL},
    [PROBE_RETURNS] = {&flow_tracker, &call_steps_type, {0, 0}, false, NULL},
};

struct probed {
    const struct probe_tools *tools;
    pid_t pid;
    volatile struct probe_slot *slot; // NULL if nothing was ever attached
    struct probe_set sets[PROBE_KINDS];
    bool predates_exec[PROBE_KINDS]; // a set's attachment, which is yet to be checked
    int64_t due_ns;
    bool is_ready;

    // The Ruby that it is, or last was:
    const struct labels *labels;
    struct ruby_image *image;
    uint64_t instance; // 0 until its VM runs
    int64_t seen_ns;

    // The latest look at it:
    int64_t now_ns;
    int64_t cpu_ns;
    uint64_t read_instance; // 0 if its counters could not be read
    struct raw_counters counters;
    struct crowding crowding;
};

// With a NULL `process`: of any.
static bool is_kind_wanted(const struct probe_tools *tools, enum probe_kind kind,
                           const struct labels *process)
{
    return subscriptions_want(tools->subscriptions, kinds[kind].profile, process) ||
           subscriptions_want(tools->subscriptions, kinds[kind].second_profile, process);
}

bool probed_is_any_wanted(const struct probe_tools *tools)
{
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++) {
        if (is_kind_wanted(tools, kind, NULL))
            return true;
    }
    return false;
}

bool probed_is_wanted(const struct probe_tools *tools, struct target *target)
{
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++) {
        if (is_kind_wanted(tools, kind, NULL) &&
            is_kind_wanted(tools, kind, labeller_of_late(target->labeller, &target->ruby)))
            return true;
    }
    return false;
}

struct probed *probed_new(const struct probe_tools *tools, pid_t pid)
{
    struct probed *probed = g_new0(struct probed, 1);

    probed->tools = tools;
    probed->pid = pid;
    return probed;
}

static void release_attachments(struct probed *probed)
{
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        g_clear_pointer(&probed->sets[kind].attachment, attachment_release);
}

void probed_free(struct probed *probed)
{
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        probe_set_reset(&probed->sets[kind]);
    release_attachments(probed);
    if (probed->slot)
        probes_remove_process(probed->tools->probes, probed->pid, probed->slot);
    ruby_image_unref(probed->image);
    labels_unref(probed->labels);
    g_free(probed);
}

static struct feed feed_of(const struct probed *probed, struct target *target, enum probe_kind kind)
{
    const struct probe_tools *tools = probed->tools;
    const struct looks *looks = &probed->sets[kind].looks;

    return (struct feed){
        .subscriptions = tools->subscriptions,
        .type = kinds[kind].profile,
        .second_type = kinds[kind].second_profile,
        .pid = probed->pid,
        .process = probed->labels,
        .target = target,
        .stack = tools->stack,
        .period_ns = NS_PER_SECOND / tools->options.rate_hz,
        .source = probed->image ? probed->image->binary.sites.sources[kind] : SOURCE_NONE,
        .slot = probed->slot,
        .gate = probed->slot ? &probed->slot->gates[kind] : NULL,
        .watchpoints = tools->watchpoints,
        .look = looks->scale > 0 ? looks->number : 0,
        .scale = looks->scale,
        .is_unattended = probed->slot && probed->slot->gates[kind].is_lapsed,
        .tallies = tools->probes ? probes_tallies(tools->probes) : NULL,
    };
}

static void close_gate(struct probed *probed, enum probe_kind kind)
{
    probed->sets[kind].is_open = false;
    if (!probed->slot)
        return;
    probed->slot->gates[kind].is_open = false;
    probed->slot->gates[kind].opened_ns = 0;
}

// A debt that outlived its tracker would keep the next from starting, and so lose the VM's totals.
static void end_set(struct probed *probed, enum probe_kind kind)
{
    close_gate(probed, kind);
    probe_set_reset(&probed->sets[kind]);
}

bool probed_is_due(const struct probed *probed, const struct target *target, int64_t now_ns)
{
    return now_ns >= probed->due_ns || probed->instance != (target ? target->instance : 0) ||
           (target && target->image && target->image != probed->image);
}

// A VM frees its heap just before the process exits, and its counters then read 0. Taken for true,
// that would cancel all that was counted since the last reading.
static bool is_heap_freed(const struct probed *probed, const struct target *target)
{
    return target->ruby.vm->counters.allocations && !counted_objects(&probed->counters);
}

void probed_read(struct probed *probed, const struct target *target, int64_t now_ns)
{
    const int64_t cpu_before_ns = probed->cpu_ns;
    clockid_t clock;

    probed->now_ns = now_ns;
    if (clock_getcpuclockid(probed->pid, &clock) == 0)
        probed->cpu_ns = MAX(clock_read_ns(clock), cpu_before_ns);
    if (!target || !target->ruby.vm ||
        !walk_counters(&target->ruby.memory, &target->ruby.vm->counters, &probed->counters) ||
        is_heap_freed(probed, target))
        probed->read_instance = 0;
    else
        probed->read_instance = target->instance;
}

// A target is forgotten only after its last samples, and its pid may have a new one by now.
static bool has_exited(const struct probed *probed, const struct target *target)
{
    return probed->slot ? probed->slot->has_exited && !probed->instance : !target;
}

static void report_death(const struct probed *probed)
{
    for (enum probe_kind kind = 0; probed->slot && probed->slot->fatal_signal && kind < PROBE_KINDS;
         kind++) {
        subscriptions_report_death(probed->tools->subscriptions, kinds[kind].profile,
                                   probed->labels, probed->slot->fatal_signal);
        subscriptions_report_death(probed->tools->subscriptions, kinds[kind].second_profile,
                                   probed->labels, probed->slot->fatal_signal);
    }
}

// After an exit or an exec.
static void leave_instance(struct probed *probed)
{
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++) {
        const struct feed feed = feed_of(probed, NULL, kind);

        probe_set_poll(&probed->sets[kind], &feed, (struct reading){.now_ns = INT64_MAX});
        end_set(probed, kind);
        probed->predates_exec[kind] = probed->sets[kind].attachment != NULL;
    }
    probed->instance = 0;
}

static void describe_in_slot(volatile struct probe_slot *slot, const struct target *target,
                             const struct trap_costs *costs)
{
    const struct ruby_sites *sites = &target->image->binary.sites;
    const struct ruby_vm *vm = target->ruby.vm;

    slot->counters = vm->counters;
    slot->loaded_features = 0;
    for (uint32_t i = 0; i < sites->count; i++) {
        slot->places[i] = sites->sites[i].place;
        slot->places[i].address += (uint32_t)target->image->bias;
        slot->places[i].trap_ns = trap_cost_at(costs, sites->sites[i].code);
    }
    slot->watch_trap_ns = costs->stepped_ns;
    slot->place_count = sites->count;
    slot->instance = target->instance;
}

static void follow_target(struct probed *probed, struct target *target)
{
    const struct labels *labels = labels_ref(labeller_of_late(target->labeller, &target->ruby));

    labels_unref(probed->labels);
    probed->labels = labels;
    probed->seen_ns = probed->now_ns;
    probed->instance = target->instance;
    if (!target->image || target->image == probed->image)
        return;
    if (probed->image && (probed->image->mapping.device != target->image->mapping.device ||
                          probed->image->mapping.inode != target->image->mapping.inode))
        release_attachments(probed);
    ruby_image_unref(probed->image);
    probed->image = ruby_image_ref(target->image);
}

static bool is_asked_for(const struct probed *probed, enum probe_kind kind)
{
    return is_kind_wanted(probed->tools, kind, probed->labels);
}

static void cover(const struct probed *probed, enum probe_kind kind, const char *obstacle)
{
    const GPtrArray *subscriptions = probed->tools->subscriptions;

    subscriptions_cover(subscriptions, kinds[kind].profile, probed->labels, obstacle);
    subscriptions_cover(subscriptions, kinds[kind].second_profile, probed->labels, obstacle);
}

static bool is_needed(const struct probed *probed, const struct target *target,
                      enum probe_kind kind)
{
    if (kind == PROBE_CALLS && is_asked_for(probed, PROBE_RETURNS))
        return true;
    // A require that raises fires no USDT probe of its own.
    if (kind == PROBE_EXCEPTIONS && support_source(target, PROBE_REQUIRE) == SOURCE_USDT &&
        is_asked_for(probed, PROBE_REQUIRE))
        return true;
    return is_asked_for(probed, kind);
}

static const char *find_obstacle(struct probed *probed, const struct target *target,
                                 enum probe_kind kind)
{
    const struct probe_tools *tools = probed->tools;

    if (target->status > PROCESS_STARTING)
        return target->reason;

    const char *obstacle = support_of(target, kinds[kind].profile).obstacle;
    if (obstacle || !support_source(target, kind))
        return obstacle;
    if (!tools->probes)
        return tools->failure;
    if (!probed->slot)
        probed->slot = probes_add_process(tools->probes, probed->pid);
    if (!probed->slot)
        return "there are too many processes to probe them all";
    if (kind == PROBE_RETURNS && probed->sets[PROBE_CALLS].failure)
        return probed->sets[PROBE_CALLS].failure;
    return probed->sets[kind].failure;
}

static void ration(struct probed *probed, const struct feed *feed, enum probe_kind kind,
                   unsigned sharers)
{
    struct probe_set *set = &probed->sets[kind];

    if (!set->budget.now_ns)
        set->was_young = probed->cpu_ns < YOUNG_CPU_NS;

    const double overhead =
        kinds[kind].savings_seconds[0] > 0 ? probed->tools->options.max_overhead : 0;
    const struct budget_terms terms = {
        .share = overhead / MAX(sharers, 1),
        .savings_ns =
            (int64_t)(overhead * kinds[kind].savings_seconds[set->was_young] * NS_PER_SECOND),
        .is_sampled = kinds[kind].is_sampled,
        .now_ns = probed->now_ns,
        .cpu_ns = probed->cpu_ns,
    };
    volatile struct probe_gate *gate = &probed->slot->gates[kind];
    const bool was_throughout = set->looks.phase == LOOK_THROUGHOUT;

    budget_update(&set->budget, &terms, gate);
    looks_advance(&set->looks, &set->budget, gate, probed->now_ns,
                  !feed->is_unattended && probe_set_is_mid_event(set));
    if (was_throughout != (set->looks.phase == LOOK_THROUGHOUT))
        log_debug("process %d: the probes for %s are %s", probed->pid, feed->type->name,
                  was_throughout ? "in only at times, to keep their budget"
                                 : "in throughout again");
    if (set->looks.phase != LOOK_THROUGHOUT)
        feed_note(feed, PAUSED);
    else if (gate->interval > 1 && kind != PROBE_REQUIRE && !terms.is_sampled)
        feed_note(feed, THINNED);
}

static void open_gate(struct probed *probed, const struct feed *feed, enum probe_kind kind,
                      struct reading now)
{
    struct probe_set *set = &probed->sets[kind];
    volatile struct probe_slot *slot = probed->slot;

    if (slot->instance != feed->target->instance)
        describe_in_slot(slot, feed->target, probes_trap_costs(probed->tools->probes));
    probe_set_open(set, kinds[kind].tracker, feed, now);
    looks_open(&set->looks, &set->budget, &slot->gates[kind], probed->now_ns);
    slot->gates[kind].opened_ns = (uint64_t)probed->now_ns;
    __atomic_store_n(&slot->gates[kind].is_open, true, __ATOMIC_RELEASE);
}

// Whether the code at the kind's first site is still as in the file.
static bool is_unpatched(const struct target *target, enum probe_kind kind)
{
    const struct ruby_site *site = target->image->binary.sites.sites;
    uint32_t in_memory;

    while (site->place.site >> PROBE_KIND_SHIFT != kind)
        site++;
    return memory_read(&target->ruby.memory, target->image->bias + site->place.address, &in_memory,
                       sizeof(in_memory)) &&
           in_memory == site->code;
}

// Probes belong to the main thread. They outlast its exec, but not one by another thread.
static void drop_if_lost_in_exec(struct probed *probed, const struct target *target,
                                 enum probe_kind kind)
{
    if (probed->predates_exec[kind] && is_unpatched(target, kind))
        probe_set_detach(&probed->sets[kind]);
    probed->predates_exec[kind] = false;
}

// Returns false while it is on its way to being open.
static bool run_set(struct probed *probed, struct target *target, enum probe_kind kind,
                    struct reading now, unsigned sharers)
{
    struct probe_set *set = &probed->sets[kind];
    const struct feed feed = feed_of(probed, target, kind);
    const bool can_read = target->instance && probed->read_instance == target->instance;

    if (feed.is_unattended && set->is_open) {
        close_gate(probed, kind);
        feed_note(&feed, LAPSED);
    }
    if (can_read)
        probe_set_poll(set, &feed, now);
    if (!support_source(target, kind)) {
        probe_set_detach(set);
        if (can_read)
            probe_set_open(set, &gc_sample_tracker, &feed, now);
        return can_read;
    }
    if (!probed->slot) // the program is still being loaded
        return false;
    ration(probed, &feed, kind, sharers);
    // The watchdog goes by the flag, so that is cleared only once it has nothing left to guard.
    if (feed.is_unattended && !probe_set_detach(set))
        return false;
    if (feed.is_unattended)
        probed->slot->gates[kind].is_lapsed = false;
    if (!looks_keep_open(&set->looks))
        close_gate(probed, kind);
    if (!looks_want_probes(&set->looks, probed->now_ns)) {
        probe_set_detach(set);
        return true;
    }
    if (can_read)
        drop_if_lost_in_exec(probed, target, kind);
    const bool awaits_returns = kind == PROBE_CALLS && is_asked_for(probed, PROBE_RETURNS) &&
                                !probed->sets[PROBE_RETURNS].is_open;
    if (probe_set_attach(set, probed->tools->attacher, &feed, kind, probed->now_ns) &&
        !set->is_open && can_read && !awaits_returns)
        open_gate(probed, &feed, kind, now);
    if (!set->attachment)
        probed->due_ns = MIN(probed->due_ns, set->failure ? probed->now_ns : set->retry_ns);
    return set->is_open;
}

// Returns whether it is still of use or still has probes in.
static bool update_set(struct probed *probed, struct target *target, enum probe_kind kind,
                       bool is_edge, unsigned sharers)
{
    struct probe_set *set = &probed->sets[kind];

    if (!is_needed(probed, target, kind)) {
        end_set(probed, kind);
        return !probe_set_detach(set);
    }
    if (probed->now_ns >= set->retry_ns)
        g_clear_pointer(&set->failure, g_free);

    const char *obstacle = find_obstacle(probed, target, kind);
    const struct reading now = {.counters = &probed->counters,
                                .now_ns = probed->now_ns,
                                .waits_per_run = probed->crowding.waits_per_run,
                                .is_edge = is_edge};

    if (obstacle)
        probe_set_detach(set);
    else
        probed->is_ready &= run_set(probed, target, kind, now, sharers);
    if (obstacle || set->tracker)
        cover(probed, kind, obstacle);
    // What happens between the last reading and an exit is lost.
    if (set->looks.phase != LOOK_THROUGHOUT)
        probed->due_ns = MIN(probed->due_ns, probed->now_ns + PAUSED_INTERVAL_NS);
    if (set->looks.phase == LOOK_AFTER)
        crowding_update(&probed->crowding, probed->pid, probed->now_ns);
    probed->due_ns = MIN(probed->due_ns, looks_due_ns(&set->looks, probed->now_ns));
    return true;
}

static bool update_sets(struct probed *probed, struct target *target, bool is_edge)
{
    unsigned sharers = 0;
    bool is_of_use = false;

    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
        sharers += kinds[kind].savings_seconds[0] > 0 && support_source(target, kind) &&
                   is_asked_for(probed, kind);
    // Backwards, so that returns are on before their calls.
    for (enum probe_kind kind = PROBE_KINDS; kind-- > 0;)
        is_of_use |= update_set(probed, target, kind, is_edge, sharers);
    // A VM that has yet to boot has nothing to miss.
    probed->is_ready |= !target->instance;
    return is_of_use;
}

// This also tells of a process that has just ended. The collector goes on by sampling.
static void end_refuted_sets(struct probed *probed)
{
    if (!probed->slot || !probed->instance || probed->slot->instance != probed->instance)
        return;
    support_weigh_places(probed->image, probed->slot);
    for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++) {
        if (!probed->image->is_refuted[kind] || probed->sets[kind].class != kinds[kind].tracker)
            continue;
        end_set(probed, kind);
        if (kind != PROBE_GC)
            cover(probed, kind, SUPPORT_REFUTED);
    }
}

int64_t probed_update(struct probed *probed, struct target *target, bool is_edge)
{
    end_refuted_sets(probed);
    if (probed->instance && (!target || target->instance != probed->instance))
        leave_instance(probed);
    if (has_exited(probed, target)) {
        report_death(probed);
        return 0;
    }
    probed->due_ns = probed->now_ns + POLL_INTERVAL_NS;
    probed->is_ready = true;
    if (target) {
        follow_target(probed, target);
        return update_sets(probed, target, is_edge) ? probed->due_ns : 0;
    }
    bool is_gone = probed->now_ns - probed->seen_ns > EXEC_GRACE_NS;
    if (is_gone) {
        for (enum probe_kind kind = 0; kind < PROBE_KINDS; kind++)
            is_gone &= probe_set_detach(&probed->sets[kind]);
    }
    return is_gone ? 0 : probed->due_ns;
}

static struct retention *retention_of(const struct probed *probed)
{
    const struct probe_set *set = &probed->sets[PROBE_ALLOC];

    return set->tracker ? set->class->retention(set->tracker) : NULL;
}

static bool can_follow(const struct probed *probed, const struct target *target)
{
    return retention_of(probed) && target && target->ruby.vm &&
           target->instance == probed->instance;
}

int64_t probed_follow_objects(struct probed *probed, struct target *target, int64_t now_ns)
{
    if (!can_follow(probed, target))
        return INT64_MAX;

    const struct feed feed = feed_of(probed, target, PROBE_ALLOC);
    return retention_attend(retention_of(probed), &feed, now_ns);
}

void probed_measure_objects(struct probed *probed, struct target *target)
{
    const struct feed feed = feed_of(probed, target, PROBE_ALLOC);

    if (can_follow(probed, target))
        retention_measure(retention_of(probed), &feed);
}

void probed_deliver_objects(struct probed *probed, const GPtrArray *windows)
{
    const struct feed feed = feed_of(probed, NULL, PROBE_ALLOC);

    if (retention_of(probed))
        retention_deliver(retention_of(probed), &feed, windows);
}

bool probed_is_ready(const struct probed *probed)
{
    return probed->is_ready;
}

int64_t probed_due_ns(const struct probed *probed)
{
    return probed->due_ns;
}

void probed_hurry(struct probed *probed)
{
    probed->due_ns = 0;
}

static void pass_on(struct probed *probed, struct target *target, enum probe_kind kind,
                    const struct raw_event *event, const struct raw_sample *raw)
{
    const struct feed feed = feed_of(probed, target, kind);

    probe_set_take(&probed->sets[kind], &feed, event, raw);
}

void probed_take(struct probed *probed, struct target *target, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    const enum probe_kind kind = event ? event->site >> PROBE_KIND_SHIFT : PROBE_GC;

    if (raw->instance != probed->instance || kind >= PROBE_KINDS ||
        (event && probed->sets[kind].class == &gc_sample_tracker))
        return;
    pass_on(probed, target,
            kind == PROBE_CALLS && probed->sets[PROBE_RETURNS].is_open ? PROBE_RETURNS : kind,
            event, raw);
    if (kind == PROBE_EXCEPTIONS)
        pass_on(probed, target, PROBE_REQUIRE, event, raw);
}
