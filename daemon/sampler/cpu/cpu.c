// CPU time: names the timers' samples and, where a subscription asks, adds their native frames.
#include <malloc.h>
#include <stdatomic.h>
#include <string.h>

#include "sampler/cpu/machine_code.h"
#include "sampler/source.h"

struct cpu {
    const struct source_context *context;
    struct ruby_stack *stack;
    struct native_unwinder *unwinder; // NULL while nobody asks
    uint64_t targets_version;
    int64_t survey_due_ns;
    const struct frame *frames[NATIVE_MAX_FRAMES + G_N_ELEMENTS(((struct ruby_stack *)0)->frames)];

    // Between load() and the sampler's thread:
    _Atomic bool has_unwinder;
    struct symbols *_Atomic kernel_symbols;
};

static void *create(const struct source_context *context)
{
    struct cpu *cpu = g_new0(struct cpu, 1);

    cpu->context = context;
    cpu->stack = ruby_stack_new();
    return cpu;
}

static void destroy(void *state)
{
    struct cpu *cpu = state;

    native_unwinder_free(cpu->unwinder);
    symbols_free(cpu->kernel_symbols);
    ruby_stack_free(cpu->stack);
    g_free(cpu);
}

static void load(void *state, const struct interest *interest)
{
    struct cpu *cpu = state;

    if (interest->wants_native && !cpu->has_unwinder)
        symbols_free(atomic_exchange(&cpu->kernel_symbols, symbols_of_kernel()));
}

static void survey(struct target *target, void *data)
{
    const struct source_context *context = data;

    if (target->status == PROCESS_PROFILING)
        kernel_want_native(
            context->kernel, target->ruby.memory.pid,
            subscriptions_want_native(context->subscriptions,
                                      labeller_of_late(target->labeller, &target->ruby)));
}

static bool is_ring_filling(const void *kernel)
{
    return kernel_ring_fullness(kernel) > 0.75;
}

static int64_t update(void *state, struct turn *turn)
{
    struct cpu *cpu = state;
    const uint64_t version = targets_version(cpu->context->targets);
    struct symbols *symbols = turn->is_edge ? atomic_exchange(&cpu->kernel_symbols, NULL) : NULL;

    if (cpu->unwinder)
        symbols_free(symbols);
    else if (symbols)
        cpu->unwinder =
            native_unwinder_new(symbols, (struct cancel){is_ring_filling, cpu->context->kernel});
    if (cpu->unwinder &&
        (turn->is_edge || version != cpu->targets_version || turn->now_ns >= cpu->survey_due_ns)) {
        cpu->targets_version = version;
        cpu->survey_due_ns = turn->now_ns + SUBSCRIPTIONS_SURVEY_NS;
        targets_each(cpu->context->targets, survey, (void *)cpu->context);
        if (!subscriptions_want_native(cpu->context->subscriptions, NULL)) {
            g_clear_pointer(&cpu->unwinder, native_unwinder_free);
            malloc_trim(0);
        }
    }
    cpu->has_unwinder = cpu->unwinder != NULL;
    return INT64_MAX;
}

static struct type_support support(const struct target *target G_GNUC_UNUSED,
                                   const struct profile_type *type G_GNUC_UNUSED)
{
    return (struct type_support){.source = "timer"};
}

static void release_machine_code(void *code)
{
    machine_code_clear(code);
    g_free(code);
}

static struct machine_code *machine_code_of(struct target *target)
{
    if (!g_datalist_get_data(&target->attached, "cpu"))
        g_datalist_set_data_full(&target->attached, "cpu", g_new0(struct machine_code, 1),
                                 release_machine_code);
    return g_datalist_get_data(&target->attached, "cpu");
}

static void add_native_frames(struct cpu *cpu, struct target *target, const struct raw_sample *raw,
                              struct sample *sample)
{
    // A fork that was not yet known when the last subscription ended.
    if (!cpu->unwinder) {
        kernel_want_native(cpu->context->kernel, (pid_t)raw->pid, false);
        return;
    }

    const struct native_bounds bounds =
        machine_code_bounds(machine_code_of(target), &target->ruby, raw);
    sample->native_depth = native_unwind(
        cpu->unwinder, &(struct native_process){&target->ruby.memory, &target->code_map},
        (const struct raw_native *)&raw->frames[raw->depth], &bounds, cpu->frames);
    memcpy(cpu->frames + sample->native_depth, sample->frames,
           sample->depth * sizeof(*sample->frames));
    sample->frames = cpu->frames;
    sample->depth += sample->native_depth;
}

static void count_sample(struct sampler_totals *totals, uint32_t flaws)
{
    totals->taken++;
    totals->truncated += (flaws & FLAW_TRUNCATED) != 0;
    totals->unnamed_unreadable += (flaws & FLAW_UNREADABLE) != 0;
    totals->unnamed_torn += (flaws & FLAW_TORN) != 0;
    totals->unnamed_code_gone += (flaws & FLAW_CODE_GONE) != 0;
    totals->unnamed_over_budget += (flaws & FLAW_OVER_BUDGET) != 0;
    totals->unnamed_stalled += (flaws & FLAW_STALLED) != 0;
}

static void take_tick(void *state, struct target *target, const struct raw_sample *raw)
{
    struct cpu *cpu = state;
    const struct source_context *context = cpu->context;
    struct sample sample = {.count = raw->periods, .weight = raw->periods * context->period_ns};

    target_name_cpu_sample(target, targets_find_parent(context->targets, raw), raw, cpu->stack,
                           &sample);
    if (raw->native_size)
        add_native_frames(cpu, target, raw, &sample);
    count_sample(context->totals, cpu->stack->flaws);
    context->totals->recognised += raw->omits_callers;
    subscriptions_deliver(context->subscriptions, &profile_types[PROFILE_CPU], &sample);
}

const struct source cpu_source = {
    "cpu", create, destroy, update, support, .load = load, .take_tick = take_tick,
};
