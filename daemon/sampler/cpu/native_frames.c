#include "sampler/cpu/native_frames.h"

#include <malloc.h>
#include <string.h>

#include "base/clock.h"
#include "sampler/subscriptions.h"

struct native_frames {
    struct kernel *kernel;
    struct targets *targets;
    const GPtrArray *subscriptions;
    struct native_unwinder *unwinder; // NULL while nobody asks
    uint64_t targets_version;
    int64_t survey_due_ns;
    const struct frame *frames[NATIVE_MAX_FRAMES + G_N_ELEMENTS(((struct ruby_stack *)0)->frames)];
};

struct native_frames *native_frames_new(struct kernel *kernel, struct targets *targets,
                                        const GPtrArray *subscriptions)
{
    struct native_frames *natives = g_new0(struct native_frames, 1);

    natives->kernel = kernel;
    natives->targets = targets;
    natives->subscriptions = subscriptions;
    return natives;
}

void native_frames_free(struct native_frames *natives)
{
    if (natives)
        native_unwinder_free(natives->unwinder);
    g_free(natives);
}

bool native_frames_are_prepared(const struct native_frames *natives)
{
    return natives->unwinder != NULL;
}

void native_frames_prepare(struct native_frames *natives, struct symbols *kernel)
{
    if (natives->unwinder)
        symbols_free(kernel);
    else
        natives->unwinder = native_unwinder_new(kernel);
}

static void survey(struct target *target, void *data)
{
    const struct native_frames *natives = data;

    if (target->status == PROCESS_PROFILING)
        kernel_want_native(
            natives->kernel, target->ruby.memory.pid,
            subscriptions_want_native(natives->subscriptions,
                                      labeller_of_late(target->labeller, &target->ruby)));
}

void native_frames_update(struct native_frames *natives, bool is_edge, int64_t now_ns)
{
    const uint64_t version = targets_version(natives->targets);

    if (!natives->unwinder ||
        (!is_edge && version == natives->targets_version && now_ns < natives->survey_due_ns))
        return;
    natives->targets_version = version;
    natives->survey_due_ns = now_ns + SUBSCRIPTIONS_SURVEY_NS;
    targets_each(natives->targets, survey, natives);
    if (!subscriptions_want_native(natives->subscriptions, NULL)) {
        g_clear_pointer(&natives->unwinder, native_unwinder_free);
        malloc_trim(0);
    }
}

void native_frames_add(struct native_frames *natives, struct target *target,
                       const struct raw_sample *raw, struct sample *sample)
{
    if (!raw->native_size)
        return;
    // A fork that was not yet known when the last subscription ended.
    if (!natives->unwinder) {
        kernel_want_native(natives->kernel, (pid_t)raw->pid, false);
        return;
    }

    const struct native_bounds bounds =
        machine_code_bounds(&target->machine_code, &target->ruby, raw);
    sample->native_depth = native_unwind(
        natives->unwinder, &(struct native_process){(pid_t)raw->pid, &target->code_map},
        (const struct raw_native *)&raw->frames[raw->depth], &bounds, natives->frames);
    memcpy(natives->frames + sample->native_depth, sample->frames,
           sample->depth * sizeof(*sample->frames));
    sample->frames = natives->frames;
    sample->depth += sample->native_depth;
}
