#include "sampler/target.h"

#include "clock.h"

struct target *target_new(pid_t pid)
{
    struct target *target = g_new0(struct target, 1);

    target->ruby.memory.pid = pid;
    target->status = PROCESS_STARTING;
    target->found_ns = clock_now_ns();
    target->labeller = labeller_new(pid);
    return target;
}

void target_free(struct target *target)
{
    labeller_free(target->labeller);
    code_map_clear(&target->code_map);
    code_cache_free(target->code);
    ruby_image_unref(target->image);
    ruby_vm_unref(target->ruby.vm);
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
    g_free(target->reason);
    target->reason = caveat_of(vm);
    target->status = PROCESS_PROFILING;
    target->ruby.vm = ruby_vm_ref(vm);
    target->instance = registration->instance;
    target->vm_id = registration->vm_id;
    target->code = code_cache_new();
    labeller_set_version(target->labeller, &vm->version);
}

void target_inherit(struct target *target, const struct target *parent)
{
    target->image = ruby_image_ref(parent->image);
    code_map_inherit(&target->code_map, &parent->code_map);
    labeller_inherit(target->labeller, parent->labeller);
}

static bool is_in_jit_code(struct target *target, const struct raw_sample *raw)
{
    const struct elf_range *interpreter = &target->ruby.vm->code;

    return raw->depth > 0 && raw->frames[0].iseq &&
           raw->user_ip - interpreter->start >= interpreter->size &&
           code_map_is_generated(&target->code_map, target->ruby.memory.pid, raw->user_ip);
}

void target_name_sample(struct target *target, const struct raw_sample *raw,
                        struct ruby_stack *stack, struct sample *sample)
{
    ruby_stack_name(stack, &target->ruby, target->code, raw, is_in_jit_code(target, raw));
    sample->time_ns = (int64_t)raw->time_ns;
    sample->pid = raw->pid;
    sample->tid = raw->tid;
    sample->labels = labeller_of_sample(target->labeller, &target->ruby, raw);
    sample->depth = stack->depth;
    sample->frames = stack->frames;
}
