#include "sampler/cpu/machine_code.h"

#include <string.h>

#include "ruby/iseq.h"
#include "ruby/method.h"

#define MAX_FUNCTIONS 4096
#define NEAR_FRAMES   8
#define NONE          1 // stands in the table for a method without a function

static uint64_t function_of(struct machine_code *code, const struct ruby *ruby,
                            const struct raw_frame *frame)
{
    void *key = GSIZE_TO_POINTER(frame->identity);
    struct ruby_method method;

    if (!code->functions)
        code->functions = g_hash_table_new(NULL, NULL);
    if (g_hash_table_size(code->functions) > MAX_FUNCTIONS)
        g_hash_table_remove_all(code->functions);

    uint64_t function = GPOINTER_TO_SIZE(g_hash_table_lookup(code->functions, key));
    if (!function) {
        // A C method's function is where another's iseq is.
        function = ruby_method_read(ruby, frame->entry, &method) && method.type == METHOD_C
                       ? method.iseq
                       : NONE;
        g_hash_table_insert(code->functions, key, GSIZE_TO_POINTER(function));
    }
    return function == NONE ? 0 : function;
}

// An instruction is the address of its own code in the interpreter's loop, which a stripped Ruby
// does not name. The compiler may have moved a rare one to a part of its own, hence several.
static void learn_loop(struct machine_code *code, const struct ruby *ruby,
                       const struct raw_frame *frame)
{
    struct ruby_iseq iseq;

    if (code->loop_count == NATIVE_MAX_LOOPS || !ruby_iseq_read(ruby, frame->iseq, &iseq))
        return;

    const uint64_t address = memory_word(&ruby->memory, iseq.code);
    if (address - ruby->vm->code.start < ruby->vm->code.size)
        code->loops[code->loop_count++] = address;
}

struct native_bounds machine_code_bounds(struct machine_code *code, const struct ruby *ruby,
                                         const struct raw_sample *sample)
{
    struct native_bounds bounds = {.runs_ruby = sample->depth > 0, .interpreter = ruby->vm->code};
    size_t methods = 0;

    for (uint32_t i = 0; i < MIN(sample->depth, NEAR_FRAMES); i++) {
        const struct raw_frame *frame = &sample->frames[i];

        if (frame->kind != RAW_FRAME_CODE)
            continue;
        if (frame->iseq)
            learn_loop(code, ruby, frame);
        else if (i == 0)
            bounds.leaf_method = function_of(code, ruby, frame);
        else if (methods < NATIVE_MAX_METHODS)
            bounds.methods[methods++] = function_of(code, ruby, frame);
    }
    memcpy(bounds.loops, code->loops, sizeof(bounds.loops));
    return bounds;
}

void machine_code_clear(struct machine_code *code)
{
    g_clear_pointer(&code->functions, g_hash_table_unref);
}
