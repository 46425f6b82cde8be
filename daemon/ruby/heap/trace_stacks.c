// The references of threads and fibers: their stacks, and their local storage.
#include "ruby/heap/tracer.h"

#define FIBER_OBJECT          2  // the word in rb_fiber_t
#define FIBER_CONTEXT         80 // its offset there
#define FIBER_WORDS           80
#define THREAD_WORDS_AT_MOST  64
#define FRAME_STACK           1 // the word with its stack pointer
#define FRAME_BLOCK           5
#define REGISTER_WORDS        25
#define MACHINE_STACK_LIMIT   (1U << 20) // words
#define CONTEXT_WORDS_AT_MOST 24

static void take_thread_local(uint64_t id, uint64_t value, void *tracer)
{
    trace_named(tracer, value, HOLD_LASTING,
                &(struct holder){.kind = HOLDER_THREAD_LOCAL, .id = id});
}

// The named locals come first, since an object goes by the first reference that reaches it.
static void trace_frames(struct tracer *tracer, const uint64_t context[CONTEXT_WORDS])
{
    struct heap_reader *reader = tracer->reader;
    const uint32_t frame_size = reader->ruby->vm->layout->frame_size;
    const uint64_t stack = context[CONTEXT_STACK];
    const uint64_t end = stack + context[CONTEXT_STACK_SIZE] * WORD_BYTES;
    const uint64_t leaf = context[CONTEXT_FRAME];
    uint64_t top = stack;
    struct heap_items frames;

    if (!stack || leaf < stack || leaf > end)
        return;
    heap_items_start(&frames, reader, leaf, (end - leaf) / frame_size, frame_size / WORD_BYTES);
    for (const uint64_t *frame; (frame = heap_items_next(&frames));) {
        const uint64_t environment = frame[FRAME_ENVIRONMENT];

        if (environment - stack >= end - stack)
            trace_environment(tracer, environment, HOLD_PASSING);
        else if (frame[FRAME_PC])
            trace_locals(tracer, frame[FRAME_ISEQ], environment, HOLD_PASSING);
        if (frame[FRAME_STACK] <= leaf)
            top = MAX(top, frame[FRAME_STACK]);
        trace_value(tracer, frame[FRAME_ISEQ], HOLD_PASSING, HOLDER_METHODS);
        trace_value(tracer, frame[FRAME_BLOCK], HOLD_GUESSED, HOLDER_METHODS);
    }
    heap_items_start(&frames, reader, leaf, (end - leaf) / frame_size, frame_size / WORD_BYTES);
    for (const uint64_t *frame; (frame = heap_items_next(&frames));) {
        const uint64_t parent = heap_word(reader, frame[FRAME_ENVIRONMENT] - WORD_BYTES);

        trace_value(tracer, frame[FRAME_SELF], HOLD_PASSING, HOLDER_NONE);
        // A thread's or a fiber's first block has its parent in the heap.
        if (!(heap_word(reader, frame[FRAME_ENVIRONMENT]) & RUBY_ENV_LOCAL))
            trace_environment(tracer, parent & ~UINT64_C(3), HOLD_PASSING);
    }
    trace_run(tracer, (struct value_run){.address = stack, .count = (top - stack) / WORD_BYTES},
              HOLD_PASSING);
}

// Ruby notes where it ends whenever the thread waits or the fiber yields.
static void trace_machine_stack(struct tracer *tracer, uint64_t address)
{
    struct ruby_machine_stack stack;

    if (!heap_read(tracer->reader, address, &stack, sizeof(stack)) || !stack.end ||
        stack.start < stack.end)
        return;
    trace_run(tracer,
              (struct value_run){
                  .address = stack.end & -(uint64_t)WORD_BYTES,
                  .count = MIN((stack.start - stack.end) / WORD_BYTES, MACHINE_STACK_LIMIT)},
              HOLD_GUESSED);
    trace_run(tracer,
              (struct value_run){.address = address + sizeof(stack), .count = REGISTER_WORDS},
              HOLD_GUESSED);
}

static void trace_context(struct tracer *tracer, uint64_t address)
{
    struct heap_reader *reader = tracer->reader;
    const struct context_layout *layout = &reader->layout->context;
    uint64_t words[CONTEXT_WORDS_AT_MOST];
    struct ruby_table storage;

    // Of all that is read, a stack changes fastest.
    heap_reader_forget(reader);
    if (!heap_read(reader, address, words, layout->values))
        return;
    if (named_table_read(reader, words[layout->storage / WORD_BYTES], &storage))
        ruby_table_each(reader, &storage, take_thread_local, tracer);
    trace_frames(tracer, words);
    trace_words(tracer, words, layout->values / WORD_BYTES, HOLD_PASSING);
    if (words[CONTEXT_STACK])
        trace_machine_stack(tracer, address + layout->machine);
}

// Among these words are a thread's first fiber, or the one that resumed a fiber. Any fiber's
// context points back at the fiber, just before it points at the thread.
static void trace_structure(struct tracer *tracer, const uint64_t *words, size_t count)
{
    struct heap_reader *reader = tracer->reader;
    const uint64_t back = FIBER_CONTEXT + reader->ruby->vm->layout->context_thread - WORD_BYTES;

    for (size_t i = 0; i < count; i++) {
        if (!trace_value(tracer, words[i], HOLD_PASSING, HOLDER_NONE) &&
            heap_anonymous_words(reader, words[i]) &&
            heap_word(reader, words[i] + back) == words[i])
            trace_value(tracer, heap_word(reader, words[i] + FIBER_OBJECT * WORD_BYTES),
                        HOLD_LASTING, HOLDER_NONE);
    }
}

void trace_thread(struct tracer *tracer, uint64_t thread)
{
    struct heap_reader *reader = tracer->reader;
    const struct ruby_vm *vm = reader->ruby->vm;
    const size_t count =
        MIN(MAX(vm->walk.thread_name, vm->layout->thread_name_near) / WORD_BYTES + 1U,
            THREAD_WORDS_AT_MOST);
    uint64_t words[THREAD_WORDS_AT_MOST];

    if (!heap_read(reader, thread, words, count * WORD_BYTES))
        return;

    // Its running fiber has an object only once the program has asked for it.
    const uint64_t context = words[vm->layout->thread_context / WORD_BYTES];
    const uint64_t fiber = heap_word(reader, context - FIBER_CONTEXT + FIBER_OBJECT * WORD_BYTES);
    if (!trace_value(tracer, fiber, HOLD_LASTING, HOLDER_NONE))
        trace_context(tracer, context);
    trace_structure(tracer, words, count);
}

void trace_fiber(struct tracer *tracer, uint64_t fiber)
{
    struct heap_reader *reader = tracer->reader;
    const size_t first = FIBER_CONTEXT / WORD_BYTES;
    const size_t after = first + reader->layout->context.machine / WORD_BYTES + 3 + REGISTER_WORDS;
    uint64_t words[FIBER_WORDS];

    if (!heap_read(reader, fiber, words, sizeof(words)))
        return;
    trace_context(tracer, fiber + FIBER_CONTEXT);
    trace_words(tracer, words, first, HOLD_PASSING);
    trace_structure(tracer, words + after, MIN(FIBER_WORDS - after, 12));
}
