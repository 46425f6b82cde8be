// Finds the references that an object holds, as the collector's marking would.
//
// The collector asks each C structure's own function, which cannot be run from outside. So the
// structures of Ruby's core are decoded here, and any other is searched for words that are the
// addresses of objects. Such a find may be a stale word or a neighbour's, and so each reference
// says how firmly it holds.
#pragma once

#include "ruby/heap/data_types.h"
#include "ruby/heap/holders.h"
#include "ruby/heap/index.h"
#include "ruby/heap/variables.h"

// An object belongs to the firmest holders that it has. The values are distances.
enum hold {
    HOLD_LASTING = 0, // a variable, an element, a closure
    HOLD_PASSING = 1, // a stack frame, compiled code, or a link back to an owner
    HOLD_GUESSED = 2, // a cache, or a word in C's memory
};

struct reference {
    uint64_t address;
    uint32_t object; // HEAP_NO_OBJECT for one that may have been made since they were numbered
    enum hold hold;
    uint32_t holder;
    bool is_exact; // the word is known to be a Ruby value
};

struct tracer {
    struct heap_reader *reader;
    const struct heap_index *index;
    struct holders *holders;
    struct ruby_variables *variables;
    struct data_types *types;
    void (*add)(const struct reference *reference, void *data);
    void *data;
};

void trace_global_variables(struct tracer *tracer);
void trace_other_roots(struct tracer *tracer);
// All but its class.
void trace_object(struct tracer *tracer, const struct heap_slot *slot);

// What the files that trace share. These say whether a value was an object.

static inline bool trace_value(struct tracer *tracer, uint64_t value, enum hold hold,
                               uint32_t holder)
{
    const struct reference reference = {value, heap_index_find(tracer->index, value), hold, holder,
                                        hold == HOLD_LASTING};

    if (reference.object != HEAP_NO_OBJECT || (reference.is_exact && walk_is_pointer(value)))
        tracer->add(&reference, tracer->data);
    return reference.object != HEAP_NO_OBJECT;
}

static inline bool trace_named(struct tracer *tracer, uint64_t value, enum hold hold,
                               const struct holder *holder)
{
    const uint32_t object = heap_index_find(tracer->index, value);

    if (walk_is_pointer(value))
        tracer->add(
            &(struct reference){value, object, hold, holders_number(tracer->holders, holder), true},
            tracer->data);
    return object != HEAP_NO_OBJECT;
}

void trace_words(struct tracer *tracer, const uint64_t *words, size_t count, enum hold hold);
void trace_run(struct tracer *tracer, struct value_run run, enum hold hold);

void trace_class(struct tracer *tracer, const struct heap_slot *slot);
void trace_imemo(struct tracer *tracer, const struct heap_slot *slot);
// An rb_id_table of the call caches for each method.
void trace_call_caches(struct tracer *tracer, uint64_t table);
// The locals that end just before `environment`'s own three words.
void trace_locals(struct tracer *tracer, uint64_t iseq, uint64_t environment, enum hold hold);
// The internal object that holds `environment`, if that has left the stack.
void trace_environment(struct tracer *tracer, uint64_t environment, enum hold hold);

void trace_data(struct tracer *tracer, const struct heap_slot *slot);
// Searches what a word of C's memory may point at: a table, a list or an array of up to
// `limit` values.
void trace_pointed_at(struct tracer *tracer, uint64_t pointer, uint64_t limit, uint32_t holder);

void trace_thread(struct tracer *tracer, uint64_t thread);
void trace_fiber(struct tracer *tracer, uint64_t fiber);
