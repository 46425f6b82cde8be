// Runs at every probe in a Ruby: USDT sites and the interpreter's own functions alike.
//
// A hit is counted, and most end there. Those that the gate lets through are sent, with the stack
// if it is of use. Nothing hooks a return by rewriting the return address: fibers and longjmp would
// lose it, and the target with it. The `ret` instructions are probed instead.
#include "bpf/arch.h"
#include "bpf/genuine.h"
#include "bpf/refills.h"
#include "bpf/tally.h"
#include "bpf/walk/counters.h"

// Over the allowance, and until the daemon has decided, walks may cost this much a hit.
#define STOPGAP_NS 750
// This far over it, the daemon is taken to be stopped.
#define LAPSE_NS 50000000

#define EXIT_SIGNAL_MASK 0x7f

enum verdict {
    VERDICT_SKIP,
    VERDICT_BARE, // sent without a stack
    VERDICT_LEAF,
    VERDICT_WALK,
};

static __always_inline struct probe_gate *gate_of(struct probe_slot *slot, __u32 site)
{
    __u64 kind = site >> PROBE_KIND_SHIFT;

    WALK_OPAQUE(kind);
    return &slot->gates[kind < PROBE_KINDS ? kind : 0];
}

static __always_inline __u32 interval_of(const struct probe_gate *gate, __u32 size)
{
    const bool is_over = gate->spent_ns > gate->allowed_ns && gate->walks;
    const __u64 least = is_over ? size * (gate->walk_ns / (STOPGAP_NS * gate->walks)) : 0;

    return least > gate->interval ? least : gate->interval;
}

// Returns the stretch's length if its point lies in the next `size` of it.
static __always_inline __u32 pass(struct probe_stretch *stretch, __u32 size)
{
    const bool has_point = stretch->point - stretch->passed < size;

    stretch->passed += size;
    return has_point ? stretch->length : 0;
}

// The volume is cut into stretches, and one point of each is drawn by lot. So no rhythm of the
// target can keep step with the walks, and yet each phase of it gets its due. Returns the hit's
// weight, or 0.
static __always_inline __u32 draw(struct probe_gate *gate, __u32 size)
{
    struct probe_stretch *stretch = &gate->stretch;
    const __u32 interval = interval_of(gate, size);
    const __u32 left = stretch->length > stretch->passed ? stretch->length - stretch->passed : 0;

    if (size >= interval)
        return size;
    __sync_fetch_and_add(&gate->sampled_volume, size);
    if (size <= left)
        return pass(stretch, size);

    const __u32 weight = pass(stretch, left);
    *stretch =
        (struct probe_stretch){.length = interval, .point = bpf_get_prandom_u32() % interval};
    return weight + pass(stretch, size - left);
}

// Counts the hit. Returns its weight, as in a raw_event, or -1 if nothing of it is wanted.
__noinline int probe_weigh(__u32 index, __u32 site, __u64 operand, __u64 now_ns)
{
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);
    const int size = site == SITE_REFILL ? refill_measure(index, operand) : 1;

    if (!slot || size < 0)
        return -1;
    struct probe_gate *gate = gate_of(slot, site);

    __sync_fetch_and_add(&gate->volume, size);
    if (gate->spent_ns > LAPSE_NS && gate->spent_ns - LAPSE_NS > gate->allowed_ns) {
        gate->is_lapsed = true;
        return -1;
    }
    if (now_ns - gate->slowed_ns > gate->ends_ns)
        return 0;
    switch (site) {
    case SITE_SWEEP_BEGIN:
    case SITE_GC_STEP:
    case SITE_REFILL:
    case SITE_RAISE_NAMED:
    case SITE_RAISE:
        return (int)draw(gate, size);
    default:
        return 1;
    }
}

static __always_inline enum verdict judge(const struct probe_slot *slot, __u32 site, __u32 weight)
{
    switch (site) {
    case SITE_MARK_END:
    case SITE_SWEEP_END:
    case SITE_GC_SWEEP:
    case SITE_GC_END:
    case SITE_REQUIRE_END:
    case SITE_REQUIRE_RESULT:
        return VERDICT_BARE;
    case SITE_MARK_BEGIN:
    case SITE_SWEEP_BEGIN:
    case SITE_GC_START:
    case SITE_GC_STEP:
        return weight ? VERDICT_WALK : VERDICT_BARE;
    case SITE_REFILL:
        if (weight)
            return VERDICT_WALK;
        return slot->refills.fresh_slot || slot->refills.is_marking_untold ? VERDICT_BARE
                                                                           : VERDICT_SKIP;
    case SITE_METHOD_ENTRY:
    case SITE_C_ENTRY:
    case SITE_METHOD_RETURN:
    case SITE_C_RETURN:
        return slot->gates[PROBE_RETURNS].is_open ? VERDICT_LEAF : VERDICT_WALK;
    default:
        return weight ? VERDICT_WALK : VERDICT_SKIP;
    }
}

static __always_inline void note_object(__u32 cpu, struct walk *walk, __u64 value)
{
    struct ruby_object object;

    walk->event.object = value;
    if (!walk_object(NULL, &walk->layout, value, &object) || !object.words[0])
        return;
    if (walk_type(&object) == RUBY_T_IMEMO || !object.words[OBJECT_CLASS])
        walk->event.flags |= EVENT_IS_INTERNAL;
    else
        unwind_note_class(cpu, object.words[OBJECT_CLASS]);
}

// No page has been taken since the last sample, so its slot holds the same object or none.
static __always_inline __u64 note_refill(struct refills *refills, struct unwinder *unwinder,
                                         __u64 page)
{
    struct raw_event *event = &unwinder->walk.event;
    const __u64 earlier = refills->fresh_slot;
    struct fresh_page fresh;

    if (event->weight && walk_fresh_page(NULL, &refills->page, page, &fresh)) {
        event->fresh = fresh.first_slot;
        event->pool = refill_pool_of(fresh.slot_size);
        if (refills->wake_in && --refills->wake_in == 0) {
            event->flags |= EVENT_IS_AWAITED;
            unwinder->news |= NEWS_URGENT;
        }
    }
    if (refills->is_marking_untold) {
        refills->is_marking_untold = false;
        event->flags |= EVENT_HAS_MARKED;
        unwinder->news |= NEWS_URGENT;
    }
    refills->fresh_slot = event->fresh;
    return earlier;
}

// An allocation takes the list's head and writes the next slot there. x86 traps after that write,
// and arm64 before it.
static __always_inline __u64 note_watched(struct refills *refills, struct raw_event *event)
{
    const __u64 earlier = refills->watched_object;
    __u64 head = 0;

    memory_read(NULL, refills->watched_word, &head, sizeof(head));
    event->fresh = ARCH_IS_X86 ? refills->watched_head : head;
    refills->watched_head = head;
    refills->watched_object = event->fresh;
    return earlier;
}

static __always_inline void note_string(struct walk *walk, __u64 value)
{
    struct ruby_object string;
    struct ruby_bytes bytes;

    if (!walk_object(NULL, &walk->layout, value, &string) ||
        !walk_string(&walk->layout, &string, &bytes))
        return;
    __u64 size = bytes.length;
    WALK_OPAQUE(size);
    if (size > sizeof(walk->event.name) - 1)
        size = sizeof(walk->event.name) - 1;
    memory_read(NULL, bytes.address, walk->event.name, size);
}

static __always_inline void note_feature_count(const struct probe_slot *slot, struct walk *walk)
{
    struct ruby_object features;
    __u64 value;

    if (memory_read(NULL, slot->loaded_features, &value, sizeof(value)) &&
        walk_object(NULL, &walk->layout, value, &features) &&
        !(features.words[0] & RUBY_ARRAY_EMBEDDED))
        walk->event.value = features.words[ARRAY_LENGTH];
}

// Fills in what the site has to say.
__noinline int probe_describe(__u32 cpu, __u32 index, __u64 operand)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);

    if (!unwinder || !slot)
        return 0;
    struct raw_event *event = &unwinder->walk.event;
    const __u32 site = event->site;

    if (site == SITE_RAISE_NAMED || site == SITE_REQUIRE_NAMED)
        bpf_probe_read_user_str(event->name, sizeof(event->name), (const void *)operand);
    if (site == SITE_REFILL || site == SITE_WATCHED || site == SITE_RAISE) {
        note_object(cpu, &unwinder->walk,
                    site == SITE_REFILL    ? note_refill(&slot->refills, unwinder, operand)
                    : site == SITE_WATCHED ? note_watched(&slot->refills, event)
                                           : operand);
    } else if (site == SITE_REQUIRE) {
        note_string(&unwinder->walk, operand);
    } else if (site == SITE_REQUIRE_NAMED || site == SITE_REQUIRE_END) {
        note_feature_count(slot, &unwinder->walk);
    } else if (site == SITE_REQUIRE_RESULT) {
        event->value = (__u32)operand;
    }
    return 0;
}

// Starts the event of the sample that was just taken. Returns whether it is worth sending.
__noinline int probe_begin(__u32 cpu, __u32 index, __u32 site, __u32 weight, __u32 runs_ruby)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);

    if (!unwinder || !slot)
        return false;
    const struct probe_gate *gate = gate_of(slot, site);
    struct raw_event *event = &unwinder->walk.event;

    __builtin_memset(event, 0, sizeof(*event));
    event->site = site;
    event->weight = weight;
    event->volume = gate->volume;
    event->key = gate->opened_ns; // keeps a tally apart from those of an earlier window
    if (runs_ruby) {
        event->context = unwinder->thread.context_address;
        event->frame = unwinder->walk.leaf;
    }
    unwinder->walk.sample.gc = RAW_GC_NONE;
    if (gate->spent_ns > gate->allowed_ns) {
        event->flags |= EVENT_OVER_BUDGET;
        unwinder->news |= NEWS_URGENT;
    }
    return unwinder->walk.sample.instance == slot->instance &&
           (site >= SITE_METHOD_ENTRY || walk_counters(NULL, &slot->counters, &event->counters));
}

// Returns the place's index, or -1.
__noinline int probe_find_place(__u32 index, __u32 address)
{
    const struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);

    for (int i = 0; slot && i < PROBE_MAX_PLACES && i < (int)slot->place_count; i++) {
        if (slot->places[i].address == address)
            return i;
    }
    return -1;
}

// This program stays on its CPU but may be preempted by itself, so each CPU has a spare unwinder.
// Returns the index of one that the caller must release, or -1.
__noinline int probe_claim_unwinder(__u32 cpu)
{
    for (__u32 spare = 0; spare < PROBE_UNWINDERS_PER_CPU; spare++) {
        const __u32 index = cpu * PROBE_UNWINDERS_PER_CPU + spare;
        struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &index);

        if (!unwinder)
            break;
        __sync_fetch_and_add(&unwinder->users, 1);
        if (*(volatile __u32 *)&unwinder->users == 1)
            return (int)index;
        __sync_fetch_and_add(&unwinder->users, -1);
    }
    __sync_fetch_and_add(&counters.samples_lost, 1);
    return -1;
}

static __always_inline __u64 read_operand(const __u64 *registers,
                                          const struct probe_operand *operand)
{
    __u64 value = 0;

    if (operand->form != OPERAND_NONE)
        bpf_probe_read_kernel(&value, sizeof(value), registers + operand->word);
    if (operand->form == OPERAND_MEMORY)
        memory_read(NULL, value + operand->offset, &value, sizeof(value));
    return value;
}

static __always_inline void send(__u32 index, __u32 site, __u64 operand, __u32 weight,
                                 enum verdict verdict)
{
    const __u32 cpu = probe_claim_unwinder(bpf_get_smp_processor_id());
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);

    if (!unwinder)
        return;
    const __u32 steps = verdict == VERDICT_BARE   ? 0
                        : verdict == VERDICT_LEAF ? WALK_BATCH
                                                  : WALK_MAX_STEPS;
    const __u32 runs_ruby = unwind_take(cpu, current_pid(), 0, steps);

    if (probe_begin(cpu, index, site, steps ? weight : 0, runs_ruby) &&
        probe_is_genuine(cpu, site, operand)) {
        probe_describe(cpu, index, operand);
        if (site >= SITE_METHOD_ENTRY && verdict == VERDICT_WALK)
            tally_call(cpu, index);
        else
            unwind_send(cpu);
    }
    __sync_fetch_and_add(&unwinder->users, -1);
}

__noinline int probe_charge(__u32 index, __u32 site, __u64 start_ns, __u32 trap_ns,
                            __u32 has_walked)
{
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);

    if (!slot)
        return 0;
    struct probe_gate *gate = gate_of(slot, site);
    // A look's clock must not stop, so some of the time between two hits is the program's own.
    const __u64 room = (start_ns - slot->last_hit_ns) / 8 * 7;

    slot->last_hit_ns = bpf_ktime_get_ns();

    // Beyond this, the thread was preempted.
    const __u64 most = 1000000;
    const __u64 spent = slot->last_hit_ns - start_ns < most ? slot->last_hit_ns - start_ns : most;
    gate->spent_ns += spent + trap_ns;
    gate->slowed_ns += spent + (trap_ns < room ? trap_ns : room);
    if (has_walked) {
        gate->walk_ns += spent;
        gate->walks++;
    }
    return 0;
}

// The context is the target's registers.
SEC("uprobe")
int on_probe(const __u64 *registers)
{
    const __u64 start_ns = bpf_ktime_get_ns();
    const __u32 pid = current_pid();
    const __u32 *found = bpf_map_lookup_elem(&slot_by_pid, &pid);

    if (!found)
        return 0;
    const __u32 index = *found;
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);
    __u64 at = (__u32)probe_find_place(index, registers[ARCH_IP_WORD]);

    WALK_OPAQUE(at);
    if (!slot || at >= PROBE_MAX_PLACES)
        return 0;
    const __u8 arguments[] = ARCH_ARGUMENT_WORDS;
    const struct probe_place *place = &slot->places[at];
    const __u64 operand = read_operand(registers, &place->operand);
    const __u32 site =
        gate_of(slot, place->site)->is_open
            ? probe_prove(index, at, registers[arguments[0]], registers[arguments[1]], operand)
            : SITE_IGNORED;
    const int weight = site == SITE_IGNORED ? -1 : probe_weigh(index, site, operand, start_ns);
    const enum verdict verdict = weight < 0 ? VERDICT_SKIP : judge(slot, site, weight);

    if (verdict != VERDICT_SKIP)
        send(index, site, operand, weight, verdict);
    probe_charge(index, place->site, start_ns, place->trap_ns, verdict == VERDICT_WALK);
    return 0;
}

// See kernel/watchpoints.h. Only a hit that returns 1 counts towards the watch's end.
SEC("perf_event")
int on_watch(const void *context __attribute__((unused)))
{
    const __u64 start_ns = bpf_ktime_get_ns();
    const __u32 pid = current_pid();
    const __u32 *found = bpf_map_lookup_elem(&slot_by_pid, &pid);
    const __u32 index = found ? *found : PROBE_MAX_PROCESSES;
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);

    if (slot && slot->refills.hits_left) {
        send(index, SITE_WATCHED, 0, 1, VERDICT_WALK);
        slot->refills.hits_left--;
        probe_charge(index, SITE_WATCHED, start_ns, slot->watch_trap_ns, false);
    }
    return 1;
}

SEC("raw_tp/sched_process_exit")
int on_probed_exit(const void *event __attribute__((unused)))
{
    const struct task_struct *task = current_task();
    const __u32 pid = current_pid();
    const __u32 *index = bpf_map_lookup_elem(&slot_by_pid, &pid);
    struct probe_slot *slot = index ? bpf_map_lookup_elem(&slots, index) : NULL;

    if (!slot || slot->has_exited || BPF_CORE_READ(task, signal, live.counter) != 0)
        return 0;
    slot->fatal_signal = BPF_CORE_READ(task, exit_code) & EXIT_SIGNAL_MASK;
    slot->has_exited = true;
    return 0;
}
