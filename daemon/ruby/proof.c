#include "ruby/proof.h"

#include "bpf/walk/stack.h"
#include "bpf/walk/thread.h"
#include "ruby/class.h"
#include "ruby/frame_name.h"
#include "ruby/method.h"
#include "ruby/vitals.h"

// The thread runs on while we read, which tears some walks.
#define ATTEMPTS      8
#define MAX_ANCESTORS 256
// Booting defines a few thousand methods.
#define MAX_CORE_SERIAL    65536
#define SMALLER_MUTEX_SIZE 40
#define MIN_MACHINE_STACK  4096

// After its parent, an iseq has the method, class body or file that it is written in.
static uint64_t outermost_of(const struct ruby *ruby, uint64_t iseq)
{
    const uint64_t body = memory_word(&ruby->memory, iseq + ISEQ_BODY * sizeof(uint64_t));

    return memory_word(&ruby->memory, body + ruby->vm->layout->body_parent + sizeof(uint64_t));
}

static bool frame_fits(const struct ruby *ruby, struct raw_frame *frame, bool is_leaf,
                       uint32_t *line_tables)
{
    struct frame_name named = {0};
    bool fits = frame->kind == RAW_FRAME_CODE &&
                walk_unwrap_entry(&ruby->memory, &ruby->vm->walk, frame) == RAW_FRAME_CODE &&
                frame_name_read(ruby, frame, NULL, &named) == NAMING_OK;

    if (fits && frame->iseq) {
        g_autoptr(GArray) lines = ruby_iseq_lines(ruby, &named.iseq, named.first_line);
        const uint32_t position = (frame->pc - (uint32_t)named.iseq.code) / sizeof(uint64_t);
        const uint64_t outermost = outermost_of(ruby, named.iseq.address);

        fits = lines && outermost && outermost_of(ruby, outermost) == outermost &&
               (is_leaf || position <= named.iseq.size);
        *line_tables += named.iseq.line_count > 1;
    }
    frame_name_clear(&named);
    return fits;
}

static bool machine_stack_fits(const struct walk *walk)
{
    const struct ruby_machine_stack *stack = &walk->machine_stack;

    return !walk->layout.context_machine_stack ||
           (walk_is_pointer(stack->start) && stack->size >= MIN_MACHINE_STACK &&
            stack->size < stack->start &&
            (!stack->end || walk_is_on_machine_stack(stack, stack->end)));
}

static bool stack_fits(const struct ruby *ruby, uint64_t thread, struct walk *walk)
{
    const uint64_t context = memory_word(&ruby->memory, thread + ruby->vm->layout->thread_context);
    uint32_t line_tables = 0;
    struct walk_thread found;

    if (walk_thread_of_context(&ruby->memory, &walk->layout, context, &found) != WALK_FOUND ||
        !walk_begin(&ruby->memory, walk, &found))
        return false;
    for (int step = 0; step < WALK_MAX_STEPS && walk_next(&ruby->memory, walk); step++)
        continue;
    for (uint32_t i = 0; i < walk->sample.depth; i++) {
        struct raw_frame *frame = &walk->sample.frames[i];
        if (frame->kind != RAW_FRAME_GAP && !frame_fits(ruby, frame, i == 0, &line_tables))
            return false;
    }
    return line_tables > 0 && machine_stack_fits(walk);
}

// Whether it can be walked and named, with every program counter inside its code.
static bool prove_stack(const struct ruby *ruby, uint64_t thread)
{
    g_autofree struct walk *walk = g_new(struct walk, 1);

    walk->layout = ruby->vm->walk;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (stack_fits(ruby, thread, walk))
            return true;
    }
    return false;
}

// BasicObject's own `!`, whose ID is that character.
static bool prove_method(const struct ruby *ruby, uint64_t klass)
{
    g_autofree char *owner = NULL;
    struct ruby_method method;
    uint64_t above;

    for (int i = 0; i < MAX_ANCESTORS && (above = ruby_class_super(ruby, klass)); i++)
        klass = above;
    return ruby_method_read(ruby, ruby_class_method(ruby, klass, '!'), &method) &&
           method.type == METHOD_C && method.id == '!' &&
           ruby_class_prefix(ruby, method.owner, &owner) == CLASS_NAMED &&
           g_str_equal(owner, "BasicObject#") && method.serial > 0 &&
           method.serial < MAX_CORE_SERIAL;
}

// Any member that is added or taken away moves the name. The row is that of the smaller mutex.
static bool prove_thread(const struct ruby_vm *vm)
{
    const uint16_t moved = vm->walk.thread_name - vm->layout->thread_name_near;

    return moved <= ARCH_MUTEX_SIZE - SMALLER_MUTEX_SIZE;
}

// A member that is added or taken away moves the counts, and a flag moves the last one.
static bool prove_collector(const struct ruby *ruby)
{
    const struct ruby_layout *layout = ruby->vm->layout;
    const struct walk_layout *walk = &ruby->vm->walk;
    const struct ruby_vitals vitals = ruby_vitals_read(ruby);
    uint32_t flags;

    return vitals.allocations > 0 && vitals.heap_slots > 0 && vitals.gc_time_ns >= 0 &&
           walk->gc_counts - walk->gc_flags + layout->gc_flags == layout->snapshot.gc_counts &&
           memory_read(&ruby->memory, walk->gc_flags, &flags, sizeof(flags)) &&
           flags >> layout->snapshot.measure_bit == 1;
}

const char *ruby_find_misfit(const struct ruby *ruby, uint64_t main_thread, uint64_t klass)
{
    const bool is_exact = ruby_layout_is_exact(ruby->vm->layout, &ruby->vm->version);

    if (is_exact && !ruby->vm->layout->snapshot.date)
        return NULL;
    if (!prove_method(ruby, klass))
        return "methods";
    if (!prove_stack(ruby, main_thread))
        return "stack frames";
    // A later version's threads are searched for, and its counters are never read.
    if (!is_exact)
        return NULL;
    if (!prove_thread(ruby->vm))
        return "threads";
    return prove_collector(ruby) ? NULL : "collector";
}
