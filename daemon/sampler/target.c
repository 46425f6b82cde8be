#include "sampler/target.h"

#include "base/clock.h"
#include "bpf/walk/fork_site.h"

struct target *target_new(pid_t pid, struct target_budgets *budgets,
                          struct labeller_context *labelling)
{
    struct target *target = g_new0(struct target, 1);

    target->budgets = budgets;
    target->ruby.memory.pid = pid;
    target->ruby.memory.account = read_account_new(&budgets->reads);
    target->status = PROCESS_STARTING;
    target->found_ns = clock_now_ns();
    target->labeller = labeller_new(pid, labelling);
    return target;
}

void target_free(struct target *target)
{
    labeller_free(target->labeller);
    g_datalist_clear(&target->attached);
    code_map_clear(&target->code_map);
    code_cache_free(target->code);
    ruby_image_unref(target->image);
    ruby_vm_unref(target->ruby.vm);
    memory_close(&target->ruby.memory);
    read_account_unref(target->ruby.memory.account);
    g_free(target->reason);
    g_free(target);
}

static char *caveat_of(const struct ruby_vm *vm)
{
    if (ruby_layout_is_exact(vm->layout, &vm->version))
        return NULL;
    return g_strdup_printf("Ruby %u.%u is newer than this rbloupe: using the layout of %u.%u, "
                           "proven on the process",
                           vm->version.major, vm->version.minor, vm->layout->major,
                           vm->layout->minor);
}

void target_set_profiled(struct target *target, struct ruby_vm *vm,
                         const struct registration *registration)
{
    target->ruby.memory.file = memory_open(target->ruby.memory.pid).file;
    g_free(target->reason);
    target->reason = caveat_of(vm);
    target->status = PROCESS_PROFILING;
    target->ruby.vm = ruby_vm_ref(vm);
    target->instance = registration->instance;
    target->vm_id = registration->vm_id;
    target->fork_site = registration->fork_site;
    target->code = code_cache_new(target->budgets->names, &target->ruby);
    labeller_set_version(target->labeller, &vm->version);
}

void target_join_family(struct target *target, struct target *parent, bool with_names)
{
    struct read_account *account = read_account_ref(parent->ruby.memory.account);

    read_account_unref(target->ruby.memory.account);
    target->ruby.memory.account = account;
    if (with_names)
        code_cache_set_parent(target->code, parent->code);
}

void target_inherit(struct target *target, const struct target *parent)
{
    target->image = ruby_image_ref(parent->image);
    code_map_inherit(&target->code_map, &parent->code_map);
    labeller_inherit(target->labeller, parent->labeller);
}

bool target_runs_own_vm(const struct target *target)
{
    const struct memory *memory = &target->ruby.memory;
    const struct fork_site *site = &target->fork_site;
    const uint64_t leaf = memory_word(memory, site->context + CONTEXT_FRAME * sizeof(uint64_t));

    // In this order, since an exec also ends the stay at the site.
    return !fork_site_holds(memory, &target->ruby.vm->walk, site, leaf) &&
           ruby_vm_is_running(&target->ruby);
}

static bool is_in_interpreter(const struct target *target, const struct raw_sample *raw)
{
    return raw->user_ip - target->ruby.vm->code.start < target->ruby.vm->code.size;
}

static bool is_in_jit_code(struct target *target, const struct raw_sample *raw)
{
    return raw->depth > 0 && raw->user_ip && !is_in_interpreter(target, raw) &&
           code_map_is_generated(&target->code_map, &target->ruby.memory, raw->user_ip);
}

static void name(struct target *target, struct target *parent, const struct raw_sample *raw,
                 const char *mode, struct ruby_stack *stack, struct sample *sample)
{
    const bool has_stale_line =
        raw->depth > 0 && raw->frames[0].iseq && is_in_jit_code(target, raw);

    ruby_stack_name(stack, target->code, raw, has_stale_line);
    const bool needs_parent = parent && stack->flaws & FLAW_CODE_GONE;
    if (needs_parent)
        ruby_stack_name(stack, parent->code, raw, has_stale_line);
    if (raw->omits_callers) {
        const struct pooled_stack *callers =
            known_callers_find(target->budgets->callers, raw->callers);

        ruby_stack_add_callers(stack, callers ? callers->frames : NULL,
                               callers ? callers->depth : 0);
    }
    sample->time_ns = (int64_t)raw->time_ns;
    sample->pid = raw->pid;
    sample->tid = raw->tid;
    sample->labels = labeller_of_sample(target->labeller,
                                        needs_parent ? &parent->ruby : &target->ruby, raw, mode);
    sample->depth = stack->depth;
    sample->frames = stack->frames;
}

void target_name_sample(struct target *target, const struct raw_sample *raw,
                        struct ruby_stack *stack, struct sample *sample)
{
    name(target, NULL, raw, "", stack, sample);
}

static const char *mode_of(struct target *target, const struct raw_sample *raw)
{
    if (raw->is_in_kernel)
        return "kernel";
    if (raw->gc != RAW_GC_NONE)
        return "gc";
    if (is_in_jit_code(target, raw))
        return "jit";
    return raw->depth > 0 && raw->frames[0].iseq && is_in_interpreter(target, raw) ? "interpreter"
                                                                                   : "native";
}

void target_name_cpu_sample(struct target *target, struct target *parent,
                            const struct raw_sample *raw, struct ruby_stack *stack,
                            struct sample *sample)
{
    struct known_callers *known = target->budgets->callers;

    known_callers_age(known, (int64_t)raw->time_ns, clock_now_ns());
    name(target, parent, raw, mode_of(target, raw), stack, sample);
    if (raw->callers && !raw->omits_callers && !parent && stack->lasting_callers)
        known_callers_offer(
            known, raw->callers, target->vm_id,
            &(struct sample){.depth = stack->lasting_callers,
                             .frames = stack->frames + stack->depth - stack->lasting_callers});
}
