// The references that keep objects alive by themselves.
#include "ruby/heap/tracer.h"
#include "ruby/ids.h"
#include "ruby/object.h"

#define VM_WORDS       320 // those before its cache of calls
#define OBJSPACE_WORDS 24  // from the counts of collections on
#define FINALIZERS     56  // finalizer_table, before those counts
#define MAX_REGISTERED (1U << 22)
#define LEAST_GLOBALS  20
#define NODE_WORDS     2  // a callback and its argument
#define BOX_WORDS      24 // where 4.0 keeps the loaded features
#define THREAD_OBJECT  2

// rb_global_entry, and the word of its rb_global_variable that has the value or its address.
enum {
    GLOBAL_VARIABLE,
    GLOBAL_ID,
    GLOBAL_WORDS,
    VARIABLE_DATA = 1,
};

struct globals_proof {
    struct heap_reader *reader;
    uint32_t fitting;
};

static bool read_global(struct heap_reader *reader, uint64_t id, uint64_t address,
                        uint64_t entry[GLOBAL_WORDS])
{
    return heap_anonymous_words(reader, address) &&
           heap_read(reader, address, entry, GLOBAL_WORDS * WORD_BYTES) &&
           ruby_id_serial(entry[GLOBAL_ID]) == id >> RUBY_ID_SCOPE_BITS &&
           heap_anonymous_words(reader, entry[GLOBAL_VARIABLE]);
}

static void weigh_global(uint64_t id, uint64_t address, void *data)
{
    struct globals_proof *proof = data;
    uint64_t entry[GLOBAL_WORDS];

    proof->fitting += read_global(proof->reader, id, address, entry);
}

static void take_global(uint64_t id, uint64_t address, void *data)
{
    struct tracer *tracer = data;
    struct heap_reader *reader = tracer->reader;
    const struct elf_range *own = &reader->ruby->vm->data;
    uint64_t entry[GLOBAL_WORDS];

    if (!read_global(reader, id, address, entry))
        return;

    const struct holder holder = {.kind = HOLDER_GLOBAL, .id = entry[GLOBAL_ID]};
    const uint64_t value = heap_word(reader, entry[GLOBAL_VARIABLE] + VARIABLE_DATA * WORD_BYTES);
    // One that C defines has the address of a C variable.
    trace_named(tracer, value - own->start < own->size ? heap_word(reader, value) : value,
                HOLD_LASTING, &holder);
}

static bool trace_globals(struct tracer *tracer, uint64_t address)
{
    struct globals_proof proof = {.reader = tracer->reader};
    struct ruby_table table;

    if (!heap_anonymous_words(tracer->reader, address) ||
        !id_table_read(tracer->reader, address, &table))
        return false;
    ruby_table_each(tracer->reader, &table, weigh_global, &proof);
    if (proof.fitting >= LEAST_GLOBALS)
        ruby_table_each(tracer->reader, &table, take_global, tracer);
    return proof.fitting >= LEAST_GLOBALS;
}

// The list of C variables that were registered with the collector: each node has a variable's
// address and a link. Its last node is the first that the interpreter itself made. Without
// `tracer`, it is only proven.
static bool follow_registered(struct heap_reader *reader, uint64_t head, struct tracer *tracer)
{
    const struct elf_range *own = &reader->ruby->vm->data;
    uint64_t node[2] = {0, head};
    uint64_t mark = 0;

    for (uint32_t step = 1; node[1]; step++) {
        if (step == MAX_REGISTERED || node[1] == mark || !heap_anonymous_words(reader, node[1]))
            return false;
        mark = step & (step - 1) ? mark : node[1];
        if (!heap_read(reader, node[1], node, sizeof(node)) || !walk_is_pointer(node[0]))
            return false;
        if (tracer)
            trace_value(tracer, heap_word(reader, node[0]), HOLD_GUESSED, HOLDER_C_CODE);
    }
    return node[0] - own->start < own->size;
}

static void trace_registered(struct tracer *tracer, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (follow_registered(tracer->reader, words[i], NULL))
            follow_registered(tracer->reader, words[i], tracer);
    }
}

static void take_finalizer(G_GNUC_UNUSED uint64_t object, uint64_t procs, void *tracer)
{
    trace_value(tracer, procs, HOLD_LASTING, HOLDER_FINALIZERS);
}

static void trace_collector(struct tracer *tracer)
{
    struct heap_reader *reader = tracer->reader;
    const uint64_t counts = reader->ruby->vm->walk.gc_counts;
    uint64_t words[OBJSPACE_WORDS];
    struct ruby_table table;

    if (hash_table_read(reader, heap_word(reader, counts - FINALIZERS), &table))
        ruby_table_each(reader, &table, take_finalizer, tracer);
    if (heap_read(reader, counts, words, sizeof(words)))
        trace_registered(tracer, words, OBJSPACE_WORDS);
}

// The interpreter's own tables may keep nothing alive, as that of interned strings does not, and
// its arrays are often scratch space. So of what its variables point at, only lists of callbacks
// are followed, such as that of `at_exit`.
static void trace_variables(struct tracer *tracer, const uint64_t *words, size_t count)
{
    struct heap_reader *reader = tracer->reader;
    const struct elf_range *code = &reader->ruby->vm->code;

    for (size_t i = 0; i < count; i++) {
        if (!trace_value(tracer, words[i], HOLD_GUESSED, HOLDER_C_CODE) &&
            heap_anonymous_words(reader, words[i]) &&
            heap_word(reader, words[i]) - code->start < code->size)
            trace_pointed_at(tracer, words[i], NODE_WORDS, HOLDER_C_CODE);
    }
}

static void trace_vm(struct tracer *tracer)
{
    struct heap_reader *reader = tracer->reader;
    uint64_t words[VM_WORDS];

    if (!heap_read(reader, reader->ruby->vm->walk.vm, words, sizeof(words)))
        return;
    for (size_t i = 0; i < VM_WORDS; i++) {
        struct ruby_table table;

        if (!trace_value(tracer, words[i], HOLD_GUESSED, HOLDER_C_CODE) &&
            heap_anonymous_words(reader, words[i]) && !hash_table_read(reader, words[i], &table))
            trace_pointed_at(tracer, words[i], BOX_WORDS, HOLDER_C_CODE);
    }
    trace_registered(tracer, words, VM_WORDS);
}

static void trace_threads(struct tracer *tracer)
{
    const struct ruby *ruby = tracer->reader->ruby;
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool is_whole = false;

    // What a list that changed has given so far stays, and the next try adds the rest.
    for (int attempt = 0; attempt < 8 && !is_whole; attempt++) {
        is_whole = ruby_list_ractors(ruby, g_array_set_size(ractors, 0));
        for (guint i = 0; i < ractors->len; i++) {
            const struct ruby_ractor *ractor = &g_array_index(ractors, struct ruby_ractor, i);

            is_whole &= ruby_list_threads(ruby, ractor, g_array_set_size(threads, 0));
            for (guint j = 0; j < threads->len; j++)
                trace_value(tracer,
                            heap_word(tracer->reader, g_array_index(threads, uint64_t, j) +
                                                          THREAD_OBJECT * WORD_BYTES),
                            HOLD_LASTING, HOLDER_THREADS);
        }
    }
}

// All constants hang from Object, which is the superclass of the class of the VM's own object.
static uint64_t find_object_class(struct heap_reader *reader)
{
    const struct ruby_vm *vm = reader->ruby->vm;
    const uint64_t klass =
        heap_word(reader, heap_word(reader, vm->walk.vm) + OBJECT_CLASS * WORD_BYTES);

    return heap_word(reader, klass + vm->layout->class_super);
}

void trace_global_variables(struct tracer *tracer)
{
    size_t count;
    g_autofree uint64_t *variables = ruby_read_variables(tracer->reader->ruby, &count);

    // Object must be the first root: a class is in use if its name leads there.
    trace_value(tracer, find_object_class(tracer->reader), HOLD_LASTING, HOLDER_NONE);
    for (size_t i = 0; i < count && !trace_globals(tracer, variables[i]); i++)
        continue;
}

void trace_other_roots(struct tracer *tracer)
{
    struct heap_reader *reader = tracer->reader;
    size_t count;
    g_autofree uint64_t *variables = ruby_read_variables(reader->ruby, &count);

    trace_threads(tracer);
    trace_collector(tracer);
    trace_variables(tracer, variables, count);
    trace_vm(tracer);
}
