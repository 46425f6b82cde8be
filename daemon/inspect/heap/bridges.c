#include "inspect/heap/bridges.h"

// Past these, a heap is changing too fast to follow, or is young as a whole and not changing.
#define MAX_UNNUMBERED 100000
#define MAX_YOUNG      200000

struct bridges {
    struct tracer *tracer;
    void (*add)(const struct reference *reference, void *data);
    void *data;
    GArray *waiting;        // of struct reference
    GHashTable *unnumbered; // a set of those that were met
    uint8_t *is_met;        // a bit for each number
    uint32_t young_count;
    bool follows;                 // it does not from a young object, which an older one leads to
    const struct reference *over; // the object that is being crossed, or NULL
};

static bool meet(struct bridges *bridges, const struct reference *reference)
{
    const uint32_t object = reference->object;

    if (object == HEAP_NO_OBJECT)
        return g_hash_table_size(bridges->unnumbered) < MAX_UNNUMBERED &&
               g_hash_table_add(bridges->unnumbered, GSIZE_TO_POINTER(reference->address));
    if (!heap_index_is_young(bridges->tracer->index, object) || bits_has(bridges->is_met, object) ||
        bridges->young_count == MAX_YOUNG)
        return false;
    bits_add(bridges->is_met, object);
    bridges->young_count++;
    return true;
}

static void take(const struct reference *found, void *data)
{
    struct bridges *bridges = data;
    const struct reference *over = bridges->over;
    struct reference reference = *found;

    if (over && !found->is_exact)
        return;
    if (over) {
        reference.hold = MAX(reference.hold, over->hold);
        reference.holder = over->holder != HOLDER_NONE ? over->holder : reference.holder;
    }
    if (reference.object != HEAP_NO_OBJECT)
        bridges->add(&reference, bridges->data);
    if (!bridges->follows || !reference.is_exact || !meet(bridges, &reference))
        return;
    // One with a number has references of its own, which count if it is still there.
    if (reference.object != HEAP_NO_OBJECT)
        reference.hold = HOLD_GUESSED;
    g_array_append_val(bridges->waiting, reference);
}

struct bridges *bridges_new(struct tracer *tracer,
                            void (*add)(const struct reference *reference, void *data), void *data)
{
    struct bridges *bridges = g_new(struct bridges, 1);

    *bridges = (struct bridges){
        .tracer = tracer,
        .add = add,
        .data = data,
        .waiting = g_array_new(FALSE, FALSE, sizeof(struct reference)),
        .unnumbered = g_hash_table_new(NULL, NULL),
        .is_met = bits_new(tracer->index->end),
    };
    tracer->add = take;
    tracer->data = bridges;
    return bridges;
}

void bridges_free(struct bridges *bridges)
{
    g_array_unref(bridges->waiting);
    g_hash_table_unref(bridges->unnumbered);
    g_free(bridges->is_met);
    g_free(bridges);
}

static void cross_waiting(struct bridges *bridges)
{
    GArray *waiting = bridges->waiting;

    for (guint i = 0; i < waiting->len; i++) {
        const struct reference over = g_array_index(waiting, struct reference, i);
        uint64_t words[HEAP_MAX_SLOT_WORDS];
        struct heap_slot crossed;

        bridges->over = &over;
        if (heap_slot_read(bridges->tracer->reader, over.address, words, &crossed))
            trace_object(bridges->tracer, &crossed);
    }
    bridges->over = NULL;
    if (waiting->len)
        g_array_set_size(waiting, 0);
}

void bridges_trace(struct bridges *bridges, const struct heap_slot *slot, bool is_young)
{
    bridges->follows = !is_young;
    if (slot) {
        trace_object(bridges->tracer, slot);
    } else {
        // A global's value may be replaced and collected while the other roots are read.
        trace_global_variables(bridges->tracer);
        cross_waiting(bridges);
        trace_other_roots(bridges->tracer);
    }
    cross_waiting(bridges);
}
