// The references of the program's own data: variables, elements and members.
#include "ruby/heap/tracer.h"

#define LARGE_ELEMENTS 512
#define ATTEMPTS       4
#define WORDS_AT_ONCE  (1 << 17)
#define IO_WORDS       26

void trace_words(struct tracer *tracer, const uint64_t *words, size_t count, enum hold hold)
{
    for (size_t i = 0; i < count; i++)
        trace_value(tracer, words[i], hold, HOLDER_NONE);
}

void trace_run(struct tracer *tracer, struct value_run run, enum hold hold)
{
    struct heap_items items;

    if (run.copied) {
        trace_words(tracer, run.copied, run.count, hold);
        return;
    }
    heap_items_start(&items, tracer->reader, run.address, run.count, 1);
    while (heap_items_fill(&items))
        trace_words(tracer, items.words, items.filled, hold);
}

// A large array may change between two reads, so it takes few.
static void trace_elements(struct tracer *tracer, struct value_run run, enum hold hold)
{
    if (run.count < LARGE_ELEMENTS) {
        trace_run(tracer, run, hold);
        return;
    }

    g_autofree uint64_t *words = g_new(uint64_t, MIN(run.count, WORDS_AT_ONCE));
    for (uint64_t done = 0; done < run.count; done += WORDS_AT_ONCE) {
        const size_t count = MIN(run.count - done, WORDS_AT_ONCE);

        if (!heap_read(tracer->reader, run.address + done * WORD_BYTES, words, count * WORD_BYTES))
            return;
        trace_words(tracer, words, count, hold);
    }
}

// A large array that has grown meanwhile has left its old buffer to others, and one that is used as
// a queue has cleared its first elements, which may now be its last. Either is traced again.
static void trace_array(struct tracer *tracer, const struct heap_slot *copied)
{
    struct heap_reader *reader = tracer->reader;
    uint64_t words[RUBY_OBJECT_WORDS];
    struct heap_slot slot = *copied;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        const uint64_t root = ruby_shared_root(reader, &slot);
        const struct value_run elements = ruby_array_elements(reader, &slot);

        // One that has its root to itself may take the buffer back before the root is read.
        trace_value(tracer, root, HOLD_LASTING, HOLDER_NONE);
        if (root && (elements.count < LARGE_ELEMENTS ||
                     heap_word(reader, root + ARRAY_CAPACITY * WORD_BYTES) > 1))
            return;
        trace_elements(tracer, elements, root ? HOLD_PASSING : HOLD_LASTING);
        slot = (struct heap_slot){slot.address, words, sizeof(words)};
        if (elements.count < LARGE_ELEMENTS ||
            !memory_read(&reader->ruby->memory, slot.address, words, sizeof(words)) ||
            heap_slot_type(&slot) != RUBY_T_ARRAY ||
            ruby_array_elements(reader, &slot).address == elements.address)
            return;
        heap_reader_forget(reader);
    }
}

static void take_pair(uint64_t key, uint64_t value, void *tracer)
{
    trace_value(tracer, key, HOLD_LASTING, HOLDER_NONE);
    trace_value(tracer, value, HOLD_LASTING, HOLDER_NONE);
}

static void take_variable(uint64_t id, uint64_t value, void *tracer)
{
    trace_named(tracer, value, HOLD_LASTING, &(struct holder){.kind = HOLDER_VARIABLE, .id = id});
}

static void take_member(uint64_t id, uint64_t value, void *tracer)
{
    trace_named(tracer, value, HOLD_LASTING, &(struct holder){.kind = HOLDER_MEMBER, .id = id});
}

void trace_object(struct tracer *tracer, const struct heap_slot *slot)
{
    struct heap_reader *reader = tracer->reader;
    const uint64_t *own = &slot->words[OBJECT_FIRST];

    ruby_variables_each(tracer->variables, slot, take_variable, tracer);
    switch (heap_slot_type(slot)) {
    case RUBY_T_STRING:
        trace_value(tracer, ruby_shared_root(reader, slot), HOLD_LASTING, HOLDER_NONE);
        break;
    case RUBY_T_ARRAY:
        trace_array(tracer, slot);
        break;
    case RUBY_T_HASH:
        ruby_hash_each(reader, slot, take_pair, tracer);
        trace_value(tracer, ruby_hash_default(reader, slot), HOLD_LASTING, HOLDER_NONE);
        break;
    case RUBY_T_STRUCT:
        ruby_members_each(tracer->variables, slot, take_member, tracer);
        break;
    case RUBY_T_CLASS:
    case RUBY_T_MODULE:
    case RUBY_T_ICLASS:
        trace_class(tracer, slot);
        break;
    case RUBY_T_IMEMO:
        trace_imemo(tracer, slot);
        break;
    case RUBY_T_DATA:
        trace_data(tracer, slot);
        break;
    case RUBY_T_FILE:
        trace_run(tracer, (struct value_run){.address = own[0], .count = IO_WORDS}, HOLD_PASSING);
        break;
    case RUBY_T_MATCH:
        trace_words(tracer, own, reader->layout->embeds_tables ? 2 : 3, HOLD_LASTING);
        break;
    case RUBY_T_RATIONAL:
    case RUBY_T_COMPLEX:
        trace_words(tracer, own, 2, HOLD_LASTING);
        break;
    case RUBY_T_REGEXP:
    case RUBY_T_SYMBOL:
        trace_words(tracer, own + 1, 1, HOLD_LASTING);
        break;
    default:
        break;
    }
}
