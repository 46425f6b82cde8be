#include "sampler/wall/peer_labels.h"

#include "base/clock.h"
#include "ruby/thread_peer.h"

#define PERIOD_NS (600 * NS_PER_SECOND)

struct peer_labels {
    struct peers *peers;
    GHashTable *named; // whether each was seen in this period
    int64_t period_end_ns;
};

struct peer_labels *peer_labels_new(pid_t pid)
{
    struct peer_labels *labels = g_new(struct peer_labels, 1);

    *labels = (struct peer_labels){
        .peers = peers_new(pid),
        .named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .period_end_ns = clock_now_ns() + PERIOD_NS,
    };
    return labels;
}

void peer_labels_free(struct peer_labels *labels)
{
    peers_free(labels->peers);
    g_hash_table_unref(labels->named);
    g_free(labels);
}

// A peer that is still in use keeps its place, so a database is not crowded out later.
static gboolean begin_period(void *peer G_GNUC_UNUSED, void *seen, void *data G_GNUC_UNUSED)
{
    const bool was_seen = *(bool *)seen;

    *(bool *)seen = false;
    return !was_seen;
}

static bool admit(struct peer_labels *labels, const char *peer)
{
    const int64_t now_ns = clock_now_ns();

    if (now_ns >= labels->period_end_ns) {
        g_hash_table_foreach_remove(labels->named, begin_period, NULL);
        labels->period_end_ns = now_ns + PERIOD_NS;
    }

    bool *seen = g_hash_table_lookup(labels->named, peer);
    if (!seen && g_hash_table_size(labels->named) == PEER_LABELS_MAX)
        return false;
    if (!seen) {
        seen = g_new(bool, 1);
        g_hash_table_insert(labels->named, g_strdup(peer), seen);
    }
    *seen = true;
    return true;
}

char *peer_labels_of_thread(struct peer_labels *labels, const struct ruby *ruby, uint64_t address,
                            pid_t tid)
{
    g_autofree char *peer = ruby_thread_peer(ruby, labels->peers, address, tid);

    return !peer || admit(labels, peer) ? g_steal_pointer(&peer) : g_strdup(PEER_LABELS_OTHER);
}
