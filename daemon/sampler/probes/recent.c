#include "sampler/probes/recent.h"

struct entry {
    struct held *held;
    int64_t count;
};

static void drop_oldest(struct recent *recent)
{
    g_autofree struct entry *entry = g_queue_pop_head(&recent->entries);

    recent->total -= entry->count;
    held_free(entry->held);
}

void recent_clear(struct recent *recent)
{
    while (recent->entries.length > 0)
        drop_oldest(recent);
    recent->is_stale = false;
}

void recent_add(struct recent *recent, struct held *held, int64_t count)
{
    struct entry *entry = g_new(struct entry, 1);

    if (recent->is_stale)
        recent_clear(recent);
    if (recent->entries.length == RECENT_SAMPLES)
        drop_oldest(recent);
    *entry = (struct entry){held, CLAMP(count, 1, INT32_MAX)};
    recent->total += entry->count;
    g_queue_push_tail(&recent->entries, entry);
}

bool recent_spread(struct recent *recent, const struct feed *feed, int64_t time_ns, int64_t amount,
                   bool is_time)
{
    // Rounding the running sum keeps the total, and a random start keeps it fair to each.
    double sum = g_random_double();
    int64_t given = 0;

    if (feed->is_unattended) {
        struct held *unobserved = feed_hold_unobserved(feed);

        feed_emit(feed, unobserved, time_ns, is_time ? 0 : amount, amount);
        held_free(unobserved);
        return true;
    }
    for (const GList *item = recent->entries.head; item && amount > 0; item = item->next) {
        const struct entry *entry = item->data;

        sum += (double)amount * (double)entry->count / (double)recent->total;
        const int64_t share = (int64_t)sum - given;
        given += share;
        feed_emit(feed, entry->held, time_ns, is_time ? 0 : share, share);
    }
    return recent->entries.length > 0;
}
