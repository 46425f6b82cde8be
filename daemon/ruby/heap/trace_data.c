// The references of objects that wrap a C structure.
#include "ruby/heap/tracer.h"

#define GUESSED_WORDS 32 // of a structure whose size is not known
#define MAX_WORDS     256
#define MAX_GAP       8 // words without an object, after which an array is taken to have ended
#define NODE_WORDS    4
#define MAX_NODES     (1U << 20)

// rb_block
struct block {
    uint64_t self; // or the symbol or proc that it stands for
    uint64_t environment;
    uint64_t code;
    uint32_t type;
};

#define BLOCK_IFUNC 1 // the last type that has captured anything

struct table_tracing {
    struct tracer *tracer;
    enum hold hold;
    uint32_t holder;
};

static void take_value(G_GNUC_UNUSED uint64_t key, uint64_t value, void *data)
{
    const struct table_tracing *tracing = data;

    trace_value(tracing->tracer, value, tracing->hold, tracing->holder);
}

static void take_both(uint64_t key, uint64_t value, void *data)
{
    take_value(0, key, data);
    take_value(0, value, data);
}

static bool is_immediate(const struct heap_reader *reader, uint64_t word)
{
    return word == reader->ruby->vm->layout->nil || word == reader->layout->undefined;
}

// It must start with an object. Returns how many words were taken for its own.
static uint64_t trace_array(struct tracer *tracer, uint64_t address, uint64_t most, uint32_t holder)
{
    const uint64_t words =
        heap_block_words(tracer->reader, address, heap_anonymous_words(tracer->reader, address));
    const uint64_t limit = MIN(most, words);
    uint64_t end = 0;

    for (uint64_t i = 0; i < limit && i < end + (end ? MAX_GAP : NODE_WORDS); i++) {
        const uint64_t word = heap_word(tracer->reader, address + i * WORD_BYTES);

        if (trace_value(tracer, word, HOLD_GUESSED, holder) ||
            (end && is_immediate(tracer->reader, word)))
            end = i + 1;
    }
    return end;
}

// False unless it has an object at that place.
static bool read_node(struct tracer *tracer, uint64_t address, size_t place,
                      uint64_t node[NODE_WORDS])
{
    return heap_anonymous_words(tracer->reader, address) >= NODE_WORDS &&
           heap_index_find(tracer->index, address) == HEAP_NO_OBJECT &&
           heap_read(tracer->reader, address, node, NODE_WORDS * WORD_BYTES) &&
           heap_index_find(tracer->index, node[place]) != HEAP_NO_OBJECT;
}

// A linked list's nodes have an object at one place and their link at another.
static void trace_list(struct tracer *tracer, uint64_t head, uint32_t holder)
{
    uint64_t first[NODE_WORDS];
    uint64_t node[NODE_WORDS];
    size_t place = 0;

    while (place < NODE_WORDS && !read_node(tracer, head, place, first))
        place++;
    for (size_t link = 0; place < NODE_WORDS && link < NODE_WORDS; link++) {
        // A list may be a ring, which this finds by moving a mark on at each power of two.
        uint64_t mark = head;
        uint64_t next = first[link];

        for (uint32_t step = 1;
             step < MAX_NODES && next != mark && read_node(tracer, next, place, node); step++) {
            trace_value(tracer, node[place], HOLD_GUESSED, holder);
            mark = step & (step - 1) ? mark : next;
            next = node[link];
        }
    }
}

void trace_pointed_at(struct tracer *tracer, uint64_t pointer, uint64_t limit, uint32_t holder)
{
    struct heap_reader *reader = tracer->reader;
    struct table_tracing tracing = {tracer, HOLD_GUESSED, holder};
    struct ruby_table table;

    if (heap_index_covers(tracer->index, pointer) || !heap_anonymous_words(reader, pointer))
        return;
    if (named_table_read(reader, pointer, &table))
        ruby_table_each(reader, &table, take_both, &tracing);
    else if (trace_array(tracer, pointer, limit, holder))
        trace_list(tracer, pointer, holder);
}

static void trace_opaque(struct tracer *tracer, const struct data_object *object, uint64_t known)
{
    struct heap_reader *reader = tracer->reader;
    const uint64_t wanted = object->embedded_words ? object->embedded_words
                            : known                ? known
                                    : heap_block_words(reader, object->address, GUESSED_WORDS);
    const size_t count = MIN(MIN(wanted, MAX_WORDS), heap_anonymous_words(reader, object->address));
    uint64_t words[MAX_WORDS];
    struct ruby_table table;

    // Some wrap an object's address itself.
    if (trace_value(tracer, object->address, HOLD_GUESSED, HOLDER_NONE) ||
        !heap_read(reader, object->address, words, count * WORD_BYTES))
        return;
    if (named_table_read(reader, object->address, &table)) {
        ruby_table_each(reader, &table, take_both,
                        &(struct table_tracing){tracer, HOLD_GUESSED, HOLDER_NONE});
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (!trace_value(tracer, words[i], HOLD_GUESSED, HOLDER_NONE))
            trace_pointed_at(tracer, words[i], UINT64_MAX, HOLDER_NONE);
    }
    if (wanted > MAX_WORDS)
        trace_run(tracer,
                  (struct value_run){.address = object->address + sizeof(words),
                                     .count = wanted - MAX_WORDS},
                  HOLD_GUESSED);
}

static void trace_block(struct tracer *tracer, uint64_t address)
{
    struct block block;

    if (!heap_read(tracer->reader, address, &block, sizeof(block)))
        return;
    trace_value(tracer, block.self, HOLD_LASTING, HOLDER_NONE);
    if (block.type > BLOCK_IFUNC)
        return;
    trace_environment(tracer, block.environment, HOLD_LASTING);
    trace_value(tracer, block.code, HOLD_PASSING, HOLDER_METHODS);
}

void trace_data(struct tracer *tracer, const struct heap_slot *slot)
{
    struct heap_reader *reader = tracer->reader;
    const struct data_object object = ruby_data_object(reader, slot);
    const struct data_type *type = data_types_find(tracer->types, &object);
    struct table_tracing tracing = {tracer, HOLD_LASTING, HOLDER_NONE};
    struct ruby_table table;

    switch (object.address ? type->kind : DATA_LEAF) {
    case DATA_LEAF:
        break;
    case DATA_OPAQUE:
        trace_opaque(tracer, &object, type->words);
        break;
    case DATA_VALUES:
        trace_run(tracer, (struct value_run){.address = object.address, .count = type->words},
                  HOLD_LASTING);
        break;
    case DATA_BLOCK:
        trace_block(tracer, object.address);
        break;
    case DATA_THREAD:
        trace_thread(tracer, object.address);
        break;
    case DATA_FIBER:
        trace_fiber(tracer, object.address);
        break;
    case DATA_SET:
        if (set_table_read(reader, object.address, &table))
            ruby_table_each(reader, &table, take_both, &tracing);
        break;
    case DATA_WEAK_KEYS:
        if (hash_table_read(reader, heap_word(reader, object.address), &table))
            ruby_table_each(reader, &table, take_value, &tracing);
        break;
    case DATA_CALL_CACHES:
        trace_call_caches(tracer, object.address);
        break;
    }
}
