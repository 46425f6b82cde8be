// Calls: the first with each stack comes as an event, and the rest are tallied (bpf/tally.h).
#include "sampler/probes/progress.h"
#include "sampler/probes/tracker.h"

struct followed_tally {
    const volatile struct probe_tally *tally;
    uint64_t key;
    uint64_t counted;
    struct held *held;
};

struct calls {
    GHashTable *tallies; // by key
};

static void forget_tally(void *item)
{
    struct followed_tally *followed = item;

    held_free(followed->held);
    g_free(followed);
}

static void take(void *state, const struct feed *feed, const struct raw_event *event,
                 const struct raw_sample *raw)
{
    const struct calls *calls = state;
    struct held *held = feed_hold(feed, raw);
    void *key = GSIZE_TO_POINTER(event->key);

    feed_emit(feed, held, (int64_t)raw->time_ns, 1, 1);
    if (!key || g_hash_table_contains(calls->tallies, key)) {
        held_free(held);
        return;
    }
    struct followed_tally *followed = g_new(struct followed_tally, 1);
    *followed =
        (struct followed_tally){&feed->tallies[event->key % PROBE_TALLIES], event->key, 0, held};
    g_hash_table_insert(calls->tallies, key, followed);
}

static void poll(void *state, const struct feed *feed, const struct reading *reading)
{
    struct calls *calls = state;
    GHashTableIter all;
    void *item;

    if (reading->is_first)
        calls->tallies = g_hash_table_new_full(NULL, NULL, NULL, forget_tally);
    g_hash_table_iter_init(&all, calls->tallies);
    while (g_hash_table_iter_next(&all, NULL, &item)) {
        struct followed_tally *followed = item;
        if (followed->tally->key != followed->key) // the kernel has yet to write it
            continue;
        const int64_t count = progress_take(&followed->counted, followed->tally->count);
        feed_emit(feed, followed->held, reading->since_ns, count, count);
    }
}

static void clear(void *state)
{
    g_hash_table_unref(((struct calls *)state)->tallies);
}

const struct tracker_class call_tracker = {
    .size = sizeof(struct calls), .take = take, .poll = poll, .clear = clear};
