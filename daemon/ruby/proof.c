#include "ruby/proof.h"

#include "bpf/walk/stack.h"
#include "bpf/walk/thread.h"
#include "ruby/frame_name.h"

// The thread runs on while we read, which tears some walks.
#define ATTEMPTS 8

struct evidence {
    uint32_t methods;
    uint32_t line_tables;
};

static bool frame_fits(const struct ruby *ruby, struct raw_frame *frame, bool is_leaf,
                       struct evidence *evidence)
{
    struct frame_name named = {0};
    bool fits = frame->kind == RAW_FRAME_CODE &&
                walk_unwrap_entry(&ruby->memory, &ruby->vm->walk, frame) == RAW_FRAME_CODE &&
                frame_name_read(ruby, frame, NULL, &named) == NAMING_OK;

    if (fits && frame->iseq) {
        g_autoptr(GArray) lines = ruby_iseq_lines(ruby, &named.iseq, named.first_line);
        const uint32_t position = (frame->pc - (uint32_t)named.iseq.code) / sizeof(uint64_t);

        fits = lines && (is_leaf || position <= named.iseq.size);
        evidence->line_tables += named.iseq.line_count > 1;
    }
    evidence->methods += frame->entry != 0;
    frame_name_clear(&named);
    return fits;
}

static bool stack_fits(const struct ruby *ruby, uint64_t thread, struct walk *walk)
{
    const uint64_t context = memory_word(&ruby->memory, thread + ruby->vm->layout->thread_context);
    struct evidence evidence = {0};
    struct walk_thread found;

    if (walk_thread_of_context(&ruby->memory, &walk->layout, context, &found) != WALK_FOUND ||
        !walk_begin(walk, found.context))
        return false;
    for (int step = 0; step < WALK_MAX_STEPS && walk_next(&ruby->memory, walk); step++)
        continue;
    for (uint32_t i = 0; i < walk->sample.depth; i++) {
        struct raw_frame *frame = &walk->sample.frames[i];
        if (frame->kind != RAW_FRAME_GAP && !frame_fits(ruby, frame, i == 0, &evidence))
            return false;
    }
    return evidence.methods > 0 && evidence.line_tables > 0;
}

bool ruby_prove_stack(const struct ruby *ruby, uint64_t thread)
{
    g_autofree struct walk *walk = g_new(struct walk, 1);

    walk->layout = ruby->vm->walk;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (stack_fits(ruby, thread, walk))
            return true;
    }
    return false;
}
