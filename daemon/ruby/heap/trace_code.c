// The references of classes, methods, compiled code and closures.
#include "ruby/heap/tracer.h"
#include "ruby/ids.h"

#define CONSTANT_VALUE   8
#define CALL_CACHE_ENTRY 2 // the word with its method entry
#define BODY_KEYWORDS    7
#define CATCH_FIRST      4 // the table is packed
#define CATCH_WORDS      4
#define MAX_CALL_CACHES  1024

// rb_iseq_param_keyword
struct keywords {
    uint32_t count;
    uint32_t required;
    uint32_t starts[2];
    uint64_t names;
    uint64_t defaults;
};

// rb_class_cc_entries. Its entries follow a pointer to them or, from 4.0 on, take its place.
struct call_caches {
    uint32_t capacity;
    uint32_t count;
    uint64_t method;
    uint64_t entries;
};

struct class_tracing {
    struct tracer *tracer;
    uint64_t klass;
    enum hold hold;
};

static void take_method(G_GNUC_UNUSED uint64_t id, uint64_t entry, void *data)
{
    const struct class_tracing *tracing = data;

    trace_value(tracing->tracer, entry, tracing->hold, HOLDER_METHODS);
}

static void take_constant(uint64_t id, uint64_t entry, void *data)
{
    const struct class_tracing *tracing = data;
    struct tracer *tracer = tracing->tracer;
    const uint64_t place = entry + CONSTANT_VALUE;

    trace_named(tracer, heap_word(tracer->reader, place), HOLD_LASTING,
                &(struct holder){HOLDER_CONSTANT, id, tracing->klass, entry});
    trace_value(tracer, heap_word(tracer->reader, place + WORD_BYTES), HOLD_PASSING,
                HOLDER_METHODS);
}

static void take_call_caches(G_GNUC_UNUSED uint64_t id, uint64_t address, void *data)
{
    struct tracer *tracer = data;
    struct call_caches caches;
    struct heap_items items;

    if (!heap_read(tracer->reader, address, &caches, sizeof(caches)) ||
        caches.count > MAX_CALL_CACHES)
        return;
    trace_value(tracer, caches.method, HOLD_GUESSED, HOLDER_METHODS);
    heap_items_start(&items, tracer->reader,
                     tracer->reader->layout->fields
                         ? address + offsetof(struct call_caches, entries)
                         : caches.entries,
                     2 * (uint64_t)caches.count, 1);
    for (const uint64_t *word; (word = heap_items_next(&items));)
        trace_value(tracer, *word, HOLD_GUESSED, HOLDER_METHODS);
}

static void trace_table(struct heap_reader *reader, uint64_t address, table_entry_fn *take,
                        void *data)
{
    struct ruby_table table;

    if (address && id_table_read(reader, address, &table))
        ruby_table_each(reader, &table, take, data);
}

void trace_call_caches(struct tracer *tracer, uint64_t table)
{
    trace_table(tracer->reader, table, take_call_caches, tracer);
}

// An included module lends its table of methods. But a class that has had a module prepended keeps
// its own methods in such a stand-in.
static bool owns_methods(struct heap_reader *reader, const struct heap_slot *slot, uint64_t methods)
{
    uint64_t words[HEAP_MAX_SLOT_WORDS];
    struct heap_slot module;

    return heap_slot_type(slot) != RUBY_T_ICLASS ||
           !heap_slot_read(reader, slot->words[OBJECT_CLASS], words, &module) ||
           ruby_class_field(reader, &module, reader->ruby->vm->layout->class_methods) != methods;
}

void trace_class(struct tracer *tracer, const struct heap_slot *slot)
{
    struct heap_reader *reader = tracer->reader;
    const struct ruby_layout *layout = reader->ruby->vm->layout;
    const uint8_t constants = reader->layout->class_constants;
    const uint64_t methods = ruby_class_field(reader, slot, layout->class_methods);
    struct class_tracing own = {tracer, slot->address, HOLD_LASTING};
    struct class_tracing cached = {tracer, slot->address, HOLD_GUESSED};

    trace_value(tracer, slot->words[layout->class_super / WORD_BYTES], HOLD_LASTING, HOLDER_NONE);
    if (owns_methods(reader, slot, methods))
        trace_table(reader, methods, take_method, &own);
    if (heap_slot_type(slot) != RUBY_T_ICLASS)
        trace_table(reader, ruby_class_field(reader, slot, constants), take_constant, &own);
    trace_table(reader, ruby_class_field(reader, slot, constants + WORD_BYTES), take_method,
                &cached);
    if (reader->layout->call_cache && !reader->layout->fields)
        trace_call_caches(tracer, ruby_class_field(reader, slot, constants + 2 * WORD_BYTES));
    // The rest: its name, its origin, the object of a singleton class.
    trace_run(tracer,
              layout->class_extension
                  ? (struct value_run){.address = slot->words[layout->class_extension / WORD_BYTES],
                                       .count = reader->layout->extension_words}
                  : (struct value_run){.copied = &slot->words[OBJECT_FIRST],
                                       .count = slot->size / WORD_BYTES - OBJECT_FIRST},
              HOLD_PASSING);
}

static void trace_instructions(struct tracer *tracer, struct value_run code)
{
    struct heap_items words;

    heap_items_start(&words, tracer->reader, code.address, code.count, 1);
    for (const uint64_t *word; (word = heap_items_next(&words));) {
        if ((uint8_t)*word == RUBY_SYMBOL_TAG)
            holders_note_literal(tracer->holders, *word >> RUBY_SYMBOL_TAG_BITS);
        else
            trace_value(tracer, *word, HOLD_PASSING, HOLDER_NONE);
    }
}

static void trace_iseq(struct tracer *tracer, const struct heap_slot *slot)
{
    struct heap_reader *reader = tracer->reader;
    struct iseq_parts parts;
    struct keywords keywords;

    trace_value(tracer, slot->words[OBJECT_CLASS], HOLD_PASSING, HOLDER_NONE);
    trace_value(tracer, slot->words[ISEQ_BODY + 1], HOLD_GUESSED, HOLDER_NONE);
    if (!ruby_iseq_parts(reader, slot->words[ISEQ_BODY], &parts))
        return;
    trace_words(tracer, parts.words, reader->layout->body.size / WORD_BYTES, HOLD_PASSING);
    trace_instructions(tracer, parts.code);
    trace_run(tracer, parts.caches, HOLD_GUESSED);
    // Ruby 2.7's caches of calls keep nothing alive.
    if (reader->layout->call_cache)
        trace_run(tracer, parts.calls, HOLD_GUESSED);
    if (parts.catches)
        trace_run(tracer,
                  (struct value_run){.address = parts.catches + CATCH_FIRST,
                                     .count = (uint32_t)heap_word(reader, parts.catches) *
                                              (uint64_t)CATCH_WORDS},
                  HOLD_PASSING);
    if (parts.words[BODY_KEYWORDS] &&
        heap_read(reader, parts.words[BODY_KEYWORDS], &keywords, sizeof(keywords)))
        trace_run(tracer,
                  (struct value_run){.address = keywords.defaults,
                                     .count = keywords.count - keywords.required},
                  HOLD_PASSING);
}

void trace_locals(struct tracer *tracer, uint64_t iseq, uint64_t environment, enum hold hold)
{
    struct heap_reader *reader = tracer->reader;
    struct iseq_parts parts;
    struct heap_items values;

    if (heap_index_find(tracer->index, iseq) == HEAP_NO_OBJECT ||
        (heap_word(reader, iseq) & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ ||
        !ruby_iseq_parts(reader, heap_word(reader, iseq + ISEQ_BODY * WORD_BYTES), &parts))
        return;
    heap_items_start(&values, reader, environment - (parts.locals.count + 2) * WORD_BYTES,
                     parts.locals.count, 1);

    uint64_t name = parts.locals.address;
    for (const uint64_t *value; (value = heap_items_next(&values)); name += WORD_BYTES) {
        if (walk_is_pointer(*value))
            trace_named(tracer, *value, hold,
                        &(struct holder){
                            .kind = HOLDER_LOCAL, .id = heap_word(reader, name), .owner = iseq});
    }
}

// An environment that has left the stack has its object just after its flags.
void trace_environment(struct tracer *tracer, uint64_t environment, enum hold hold)
{
    uint64_t words[2];

    if (heap_read(tracer->reader, environment, words, sizeof(words)) && words[0] & RUBY_ENV_ESCAPED)
        trace_value(tracer, words[1], hold, HOLDER_NONE);
}

static void trace_closure(struct tracer *tracer, const struct heap_slot *slot)
{
    const uint64_t pointer = slot->words[ENVIRONMENT_POINTER];
    struct ruby_environment environment;

    if (!heap_read(tracer->reader, pointer - offsetof(struct ruby_environment, flags), &environment,
                   sizeof(environment)))
        return;
    trace_locals(tracer, slot->words[ENVIRONMENT_ISEQ], pointer, HOLD_LASTING);
    // A method's own has the block that it was given in place of a parent.
    if (environment.flags & RUBY_ENV_LOCAL)
        trace_value(tracer, environment.parent, HOLD_LASTING, HOLDER_NONE);
    else
        trace_environment(tracer, environment.parent & ~UINT64_C(3), HOLD_LASTING);
    trace_value(tracer, environment.holder, HOLD_PASSING, HOLDER_NONE);
    trace_value(tracer, slot->words[ENVIRONMENT_ISEQ], HOLD_PASSING, HOLDER_METHODS);
}

static void trace_method(struct tracer *tracer, const struct heap_slot *slot)
{
    uint64_t definition[DEFINITION_CREF + 1];

    trace_value(tracer, slot->words[OBJECT_CLASS], HOLD_PASSING, HOLDER_NONE);
    trace_value(tracer, slot->words[ENTRY_OWNER], HOLD_PASSING, HOLDER_NONE);
    if (!heap_read(tracer->reader, slot->words[ENTRY_DEFINITION], definition, sizeof(definition)))
        return;
    // A C method has its function in that place.
    if ((definition[DEFINITION_TYPE] & RUBY_METHOD_TYPE_MASK) != METHOD_C)
        trace_value(tracer, definition[DEFINITION_ISEQ], HOLD_LASTING, HOLDER_NONE);
    trace_value(tracer, definition[DEFINITION_CREF], HOLD_PASSING, HOLDER_NONE);
}

void trace_imemo(struct tracer *tracer, const struct heap_slot *slot)
{
    const struct heap_objects_layout *layout = tracer->reader->layout;
    const uint32_t kind = heap_slot_imemo(slot);

    if (kind == IMEMO_ENVIRONMENT)
        trace_closure(tracer, slot);
    else if (kind == IMEMO_ENTRY)
        trace_method(tracer, slot);
    else if (kind == IMEMO_ISEQ)
        trace_iseq(tracer, slot);
    else if (kind == layout->call_cache) // it does not keep its class alive
        trace_value(tracer, slot->words[CALL_CACHE_ENTRY], HOLD_GUESSED, HOLDER_NONE);
    else if (kind != layout->fields)
        trace_words(tracer, &slot->words[1], RUBY_OBJECT_WORDS - 1,
                    kind == IMEMO_CREF ? HOLD_PASSING : HOLD_GUESSED);
}
