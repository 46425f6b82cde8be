#include "sampler/growth.h"

#include <math.h>

#define MAX_STACKS 16384

GPtrArray *growth_subscribers(const GPtrArray *all, const struct profile_type *type,
                              bool are_one_window)
{
    GPtrArray *subscribers = g_ptr_array_new();

    for (guint i = 0; i < all->len; i++) {
        struct subscription *subscription = all->pdata[i];

        if (subscription->interest.type == type &&
            subscription->interest.is_one_window == are_one_window)
            g_ptr_array_add(subscribers, subscription);
    }
    return subscribers;
}

struct gain gain_make(struct held *held, int64_t time_ns, double count, double bytes)
{
    return (struct gain){.held = held,
                         .stack = held_hash_frames(held, held->depth),
                         .time_ns = time_ns,
                         .count = count,
                         .bytes = bytes,
                         .scale = 1};
}

static void deliver_at(const struct gain *gain, double share, const GPtrArray *subscribers,
                       const struct profile_type *type, int64_t time_ns)
{
    struct sample sample = held_sample(gain->held, time_ns);

    sample.count = llround(gain->count * gain->scale * share);
    sample.weight = llround(gain->bytes * gain->scale * share);
    sample.is_estimate = !gain->is_exact;
    sample.observations = sample.is_estimate;
    if (sample.weight > 0)
        subscriptions_deliver(subscribers, type, &sample);
}

void gain_deliver(const struct gain *gain, double share, const GPtrArray *subscribers,
                  const struct profile_type *type)
{
    if (gain->held)
        deliver_at(gain, share, subscribers, type, gain->time_ns);
}

bool gain_is_ripe(const struct gain *gain, int64_t now_ns)
{
    return !gain->is_reported && now_ns - gain->time_ns >= GROWTH_RIPE_NS;
}

void gain_shrink(struct gain *gain, const GPtrArray *windows)
{
    if (!gain->is_reported || !gain->held)
        return;
    for (guint i = 0; i < windows->len; i++) {
        if (((const struct subscription *)windows->pdata[i])->from_ns <= gain->time_ns)
            return;
    }
    gain_clear(gain);
}

bool gain_survives_thinning(struct gain *gain, double worth, double least)
{
    const double chance = worth * gain->scale / least;

    if (chance >= 1)
        return true;
    if (g_random_double() >= chance)
        return false;
    gain->scale /= chance;
    return true;
}

void gain_clear(struct gain *gain)
{
    g_clear_pointer(&gain->held, held_free);
}

void growth_report(struct growth *growth, struct gain *gain, double share,
                   const GPtrArray *histories, const struct profile_type *type, int64_t now_ns)
{
    void *const stack = GSIZE_TO_POINTER(gain->stack);
    double *released = growth->released ? g_hash_table_lookup(growth->released, stack) : NULL;
    const double bytes = gain->bytes * gain->scale * share;
    const double regained = released ? MIN(*released, bytes) : 0;

    gain->is_reported = true;
    gain->reported_bytes = gain->bytes * share;
    if (released && (*released -= regained) <= 0)
        g_hash_table_remove(growth->released, stack);
    if (bytes > regained)
        deliver_at(gain, share * (bytes - regained) / bytes, histories, type, now_ns);
}

void growth_release(struct growth *growth, const struct gain *gain)
{
    void *const stack = GSIZE_TO_POINTER(gain->stack);

    if (gain->reported_bytes <= 0)
        return;
    if (!growth->released)
        growth->released = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    double *released = g_hash_table_lookup(growth->released, stack);
    if (!released) {
        // Most of so many are of code that no longer runs.
        if (g_hash_table_size(growth->released) >= MAX_STACKS)
            g_hash_table_remove_all(growth->released);
        released = g_new0(double, 1);
        g_hash_table_insert(growth->released, stack, released);
    }
    *released += gain->reported_bytes * gain->scale;
}

void growth_clear(struct growth *growth)
{
    g_clear_pointer(&growth->released, g_hash_table_unref);
}
